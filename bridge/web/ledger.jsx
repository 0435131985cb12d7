// The Ledger tab: what is in force, and the choice of turns to list.
import { Input, SegmentedControl } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useId, useRef, useState } from 'react'
import { followLink, openConversation } from './conversations.js'
import { Days } from './days.jsx'
import { InForce } from './in_force.jsx'
import { t } from './language.js'
import { Status } from './status.jsx'

/** The filters as they were last set. dsh drops a tab's own state whenever it shows another. */
let kept = { scope: 'session', needsLook: false, until: '' }

/** @param {DshLedgerProps} props */
export function Ledger(props) {
  const { sessionId, useSession, useSessions } = props
  const [filters, setFilters] = useState(kept)
  const blank = useSession((session) => session.blank && !session.running)
  const { needsLook, until } = filters
  const [firstUntil] = useState(until)
  const scope = blank ? 'all' : filters.scope
  const running = useSession((session) => session.running)
  const sessions = useSessions((list) => list.byId)
  const id = useId()
  const top = useRef(/** @type {HTMLElement | null} */ (null))
  // The tabs share one scroll position, and the chat leaves it at the bottom.
  useEffect(() => {
    if (!blank) top.current?.scrollIntoView()
    followLink(props)
  }, [sessionId])

  /** @param {Partial<typeof kept>} change */
  function set(change) {
    kept = { ...filters, ...change }
    setFilters(kept)
  }

  const options = /** @type {const} */ (['session', 'all']).map((value) => ({ value, label: t(value) }))
  const own = sessions[sessionId]?.origin === 'subagent' ? { session: sessionId } : { root: sessionId }
  const selection = { ...(scope === 'session' && own), needs_look: needsLook, until: until || undefined }
  return (
    <section className="sidecar sidecar-ledger" aria-label={t('ledger')} ref={top}>
      {!running && <Status session={sessionId} />}
      <InForce session={sessionId} />
      <div className="sidecar-line sidecar-heading">
        <h2>{t('turns')}</h2>
        {!blank && (
          <SegmentedControl
            id={id}
            label={t('turns')}
            value={scope}
            options={options}
            onChange={(scope) => set({ scope })}
          />
        )}
      </div>
      <div className="sidecar-line sidecar-filters">
        <label className="sidecar-line">
          <input type="checkbox" checked={needsLook} onChange={({ target }) => set({ needsLook: target.checked })} />
          {t('needsLook')}
        </label>
        <span className="sidecar-line">
          <label htmlFor={`${id}-until`}>{t('jump')}</label>
          <Input
            id={`${id}-until`}
            type="date"
            min="2000-01-01"
            max="2999-12-31"
            defaultValue={firstUntil}
            onChange={({ target }) => set({ until: target.validity.valid ? target.value : '' })}
          />
        </span>
      </div>
      <div id={`${id}-${scope}-panel`} {...(!blank && { role: 'tabpanel', 'aria-labelledby': `${id}-${scope}` })}>
        <Days
          key={JSON.stringify(selection)}
          selection={selection}
          sessions={sessions}
          mixed={scope === 'all'}
          onOpen={(session) => openConversation(session, props)}
        />
      </div>
    </section>
  )
}
