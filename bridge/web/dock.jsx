// The strip over the composer. A running turn has no card yet, so its waits and warnings stand here.
import { SoFar } from './changes.jsx'
import { isAway, useDaemon, useInForce } from './daemon.js'
import { GoOn } from './go_on.jsx'
import { sentences, t } from './language.js'
import { LedgerDialog } from './ledger_dialog.jsx'
import { Status, Warning } from './status.jsx'
import { waitingToResume, wordsFor } from './wording.js'

/** @param {DshSlotProps} props */
export function Dock(props) {
  const { sessionId, useSession } = props
  const running = useSession((session) => session.running)
  const blank = useSession((session) => session.blank && !session.running)
  const inForce = useInForce(sessionId)
  const away = useDaemon(isAway)
  // Only the bridge knows of a hold while the daemon is away.
  const heldAlone = useDaemon(({ health }) => Boolean(health?.away && health.held.includes(sessionId)))
  const waits = away ? [] : (inForce?.waits ?? []).filter((wait) => running || wait.session !== sessionId)
  const active = running || heldAlone || waits.length > 0
  // Subagents meet the same cap or outage as their parent, and one warning of each kind is enough.
  const latestFirst = waits.toSorted((a, b) => b.id - a.id)
  const [hold, retry] = ['hold', 'retry'].map((command) => latestFirst.find((wait) => wait.command === command))
  const held = hold && wordsFor(hold, inForce)
  // The element stays while it is empty, and so keeps the focus that its buttons leave to it.
  return (
    <section className="sidecar sidecar-dock" aria-label={active ? t('now') : undefined} tabIndex={-1}>
      <div aria-live="polite">
        {heldAlone && <Warning text={sentences(t('held'), t('held.away'))} />}
        {hold && (
          <Warning text={sentences(t('held'), held ? sentences(held.finding, held.outcome) : hold.text)}>
            {['spend', 'quota'].includes(hold.policy) && <GoOn key={hold.id} session={hold.session} decision={hold} />}
          </Warning>
        )}
        {retry && <Warning text={wordsFor(retry) ? waitingToResume(retry) : retry.text} />}
      </div>
      {running && !away && <SoFar session={sessionId} />}
      {running && <Status session={sessionId} />}
      {blank && <LedgerDialog {...props} />}
    </section>
  )
}
