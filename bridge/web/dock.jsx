// The strip over the composer. A running turn has no card yet, so its waits and warnings stand here.
import { SoFar } from './changes.jsx'
import { isAway, useDaemon, useInForce } from './daemon.js'
import { GoOn } from './go_on.jsx'
import { sentences, t } from './language.js'
import { Status, Warning } from './status.jsx'
import { waitingToResume, wordsFor } from './wording.js'

/** @param {DshSlotProps} props */
export function Dock({ sessionId, useSession }) {
  const running = useSession((session) => session.running)
  const inForce = useInForce(sessionId)
  const away = useDaemon(isAway)
  const waits = away ? [] : (inForce?.waits ?? [])
  if (!running && !waits.length) return null
  // Subagents meet the same cap or outage as their parent, and one warning of each kind is enough.
  const [hold, retry] = ['hold', 'retry'].map((command) => waits.find((wait) => wait.command === command))
  const held = hold && wordsFor(hold, inForce)
  return (
    <section className="sidecar sidecar-dock" aria-label={t('now')}>
      <div aria-live="polite">
        {hold && (
          <Warning text={sentences(t('held'), held ? sentences(held.finding, held.outcome) : hold.text)}>
            {held && <GoOn key={hold.id} session={sessionId} offered />}
          </Warning>
        )}
        {retry && <Warning text={wordsFor(retry) ? waitingToResume(retry) : retry.text} />}
      </div>
      {running && !away && <SoFar session={sessionId} />}
      {running && <Status session={sessionId} />}
    </section>
  )
}
