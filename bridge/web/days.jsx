// The Ledger's list: turns by day, each day under its totals.
import { Button } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useRef, useState } from 'react'
import { isAway, useDaemon } from './daemon.js'
import { date, plain, t } from './language.js'
import { daysOf } from './pages.js'
import { Row } from './row.jsx'
import { Totals } from './totals.jsx'
import { usePages } from './use_pages.js'

/**
 * @param {object} props
 * @param {{needs_look: boolean, until?: string}} props.selection
 * @param {DshSessions} props.sessions
 * @param {boolean} props.mixed The turns are of any session.
 * @param {(session: string) => void} props.onOpen Shows a conversation.
 */
export function Days({ selection, ...shared }) {
  const [wanted, setWanted] = useState(1)
  const { result: pages = [], error } = usePages(selection, wanted)
  const away = useDaemon(isAway)
  const list = useRef(/** @type {HTMLDivElement | null} */ (null))
  const days = daysOf(pages)
  const running = pages[0]?.running ?? []
  const older = Boolean(pages.at(-1)?.before)

  // The keyboard goes on from the first of the turns that were asked for.
  const arrived = wanted > 1 && pages.length >= wanted
  useEffect(() => {
    const earlier = daysOf(pages.slice(0, -1)).flatMap((day) => day.turns).length
    if (arrived)
      /** @type {HTMLElement | undefined} */ (
        list.current?.querySelectorAll('.sidecar-ended .sidecar-row')[earlier]
      )?.focus()
  }, [arrived])

  const unanswered = pages.length < wanted && (older || !pages.length)
  const fault = away ? unanswered && t('listAway') : error && t('unreachable', { cause: plain(error) })
  const nothing = selection.needs_look ? 'noTurns.needsLook' : selection.until ? 'noTurns.until' : 'noTurns'
  return (
    <div ref={list}>
      {pages.length > 0 && days.length + running.length === 0 && (
        <p className="sidecar-quiet sidecar-foot">{t(nothing)}</p>
      )}
      {running.length > 0 && (
        <section aria-label={t('running')}>
          <p className="sidecar-day">
            <strong>{t(away ? 'running.away' : 'running')}</strong>
          </p>
          <ul>
            {running.map((row) => (
              <Row key={`${row.session}/${row.turn}`} row={row} running {...shared} />
            ))}
          </ul>
        </section>
      )}
      {days.map(({ day, totals, turns }, index) => (
        <div key={day} className="sidecar-ended">
          <div className="sidecar-day">
            <div className="sidecar-line">
              <h3>{date(day)}</h3>
              {index === 0 && <span className="sidecar-end">{pages[0].timezone}</span>}
            </div>
            <Totals totals={totals} />
          </div>
          <ul>
            {turns.map((row) => (
              <Row key={`${row.session}/${row.turn}/${row.startedAt}`} row={row} {...shared} />
            ))}
          </ul>
        </div>
      ))}
      <div className="sidecar-line sidecar-foot">
        {older && (
          <Button size="sm" variant="outline" onClick={() => setWanted(pages.length + 1)}>
            {t('older')}
          </Button>
        )}
        {fault && <p role="alert">{fault}</p>}
      </div>
    </div>
  )
}
