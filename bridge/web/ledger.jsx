// The Ledger tab: what is in force, then past turns by day.
import { Button, SegmentedControl } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useId, useRef, useState } from 'react'
import { Offer } from './advice.jsx'
import { isAway, useDaemon } from './daemon.js'
import { date, named, plain, t } from './language.js'
import { Row } from './row.jsx'
import { Status } from './status.jsx'
import { useQuery } from './use_query.js'

/** @param {{sessionId: string}} props */
export function Ledger({ sessionId }) {
  const [scope, setScope] = useState('session')
  const id = useId()
  const top = useRef(/** @type {HTMLElement | null} */ (null))
  const session = scope === 'session' ? sessionId : undefined
  const options = /** @type {const} */ (['session', 'all']).map((value) => ({ value, label: t(value) }))
  // The tabs share one scroll position, and the chat leaves it at the bottom.
  useEffect(() => {
    top.current?.scrollIntoView()
  }, [])
  return (
    <section className="sidecar sidecar-ledger" aria-label={t('ledger')} ref={top}>
      <Status />
      <InForce />
      <div className="sidecar-line sidecar-heading">
        <h2>{t('turns')}</h2>
        <SegmentedControl id={id} label={t('turns')} value={scope} options={options} onChange={setScope} />
      </div>
      <div id={`${id}-${scope}-panel`} role="tabpanel" aria-labelledby={`${id}-${scope}`}>
        <Page key={session} session={session} />
      </div>
    </section>
  )
}

function InForce() {
  const inForce = useDaemon((known) => !isAway(known) && known.inForce)
  const heading = useRef(/** @type {HTMLHeadingElement | null} */ (null))
  if (!inForce) return null
  const { gate, advice } = inForce
  const source = named('source', gate.source, { samples: gate.samples })
  return (
    <section aria-label={t('inForce')}>
      <h2 className="sidecar-heading" tabIndex={-1} ref={heading}>
        {t('inForce')}
      </h2>
      <dl className="sidecar-card sidecar-details">
        <dt>{t('gate')}</dt>
        <dd>{named('gate', gate.action, { limit: gate.limit, source })}</dd>
        <dt>{t('advice')}</dt>
        <dd>
          {advice.length === 0 && t('noAdvice')}
          {advice.map((answer) => (
            <Offer key={answer.kind} kind={answer.kind} answer={answer} onAnswered={() => heading.current?.focus()} />
          ))}
        </dd>
      </dl>
    </section>
  )
}

/**
 * One page of turns, and the older ones once they are asked for. `after` is the day on which the newer page ended.
 * @param {{session?: string, before?: [number, number], after?: string}} props
 */
function Page({ session, before, after }) {
  const [older, setOlder] = useState(false)
  // New turns would push rows off the first page, and not onto the second.
  const { result, error } = useQuery('ledger', { session, before }, { follow: !before && !older })
  const away = useDaemon(isAway)
  const list = useRef(/** @type {HTMLDivElement | null} */ (null))
  const loaded = Boolean(result)
  useEffect(() => {
    if (before && loaded) list.current?.querySelector('button')?.focus()
  }, [before, loaded])
  if (!result) return error && !away && <p role="alert">{t('unreachable', { cause: plain(error) })}</p>
  return (
    <div ref={list}>
      {!before && result.days.length === 0 && <p className="sidecar-quiet">{t('noTurns')}</p>}
      {result.days.map(({ day, turns }, index) => (
        <div key={day}>
          {(index > 0 || day !== after) && (
            <div className="sidecar-line sidecar-day">
              <h3>{date(day)}</h3>
              {!before && index === 0 && <span className="sidecar-quiet sidecar-end">{result.timezone}</span>}
            </div>
          )}
          <ul>
            {turns.map((row) => (
              <Row key={`${row.session}/${row.turn}/${row.startedAt}`} row={row} withProject={!session} />
            ))}
          </ul>
        </div>
      ))}
      {result.before &&
        (older ? (
          <Page session={session} before={result.before} after={result.days.at(-1)?.day} />
        ) : (
          <Button className="sidecar-older" size="sm" variant="outline" onClick={() => setOlder(true)}>
            {t('older')}
          </Button>
        ))}
    </div>
  )
}
