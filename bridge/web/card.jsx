// The card under a reply. The last one of a prompt also speaks for the whole prompt.
import { Advice } from './advice.jsx'
import { Changes } from './changes.jsx'
import { isAway, useDaemon, useInForce } from './daemon.js'
import { Decisions } from './decisions.jsx'
import { Figures } from './figures.jsx'
import { GoOn, wantsGrant } from './go_on.jsx'
import { plain, t } from './language.js'
import { Remarks } from './remarks.jsx'
import { Status } from './status.jsx'
import { Totals } from './totals.jsx'
import { useInherited } from './use_inherited.js'
import { useIsLast } from './use_is_last.js'
import { useQuery } from './use_query.js'

/** @param {DshSlotProps & {turn: {turn: number}, seq: number}} props */
export function Card({ sessionId, turn: { turn }, seq, useSession, useSessions }) {
  const running = useSession((session) => session.running)
  const branched = useSessions((list) => Boolean(list.byId[sessionId]?.parentId))
  const inherited = useInherited(sessionId, branched)
  // A reply that came with a branch was recorded, and paid for, in the conversation that it came from.
  if (inherited === undefined || seq < inherited) return null
  return <TurnCard key={`${sessionId}/${turn}`} session={sessionId} turn={turn} running={running} />
}

/** @param {{session: string, turn: number, running: boolean}} props */
function TurnCard({ session, turn, running }) {
  const last = useIsLast(session, turn)
  // The last turn's figures can still change: a title, a compaction or a subagent may end after it.
  const { result, error } = useQuery('card', { session, turn }, { follow: last, whole: (card) => card.record })
  const away = useDaemon(isAway)
  const metering = useInForce(session)?.metering
  const absence = away ? !last && t('waiting') : result && metering && t('unrecorded')
  return (
    <section className="sidecar sidecar-tail" aria-label={t('card', { turn })}>
      {result?.record ? (
        <div className="sidecar-card">
          <Figures record={result.record} />
          <Remarks record={result.record} />
          <Decisions runs={result} session={session} />
          {result.prompt && result.prompt.totals.turns > 1 && (
            <div className="sidecar-prompt">
              <Totals title={t('prompt')} totals={result.prompt.totals} />
              <Decisions runs={result.prompt.subagents} session={session} bySubagents />
            </div>
          )}
          {last && !running && <GoOn session={session} offered={wantsGrant(result)} />}
          {last && !running && <Changes session={session} />}
          <Advice record={result.record} />
        </div>
      ) : error && !away ? (
        <p className="sidecar-quiet">{t('unreachable', { cause: plain(error) })}</p>
      ) : (
        absence && <p className="sidecar-quiet">{absence}</p>
      )}
      {last && !running && <Status session={session} />}
    </section>
  )
}
