// The card under a reply. The last one of a prompt also speaks for the whole prompt.
import { useEffect } from 'react'
import { Advice } from './advice.jsx'
import { Changes } from './changes.jsx'
import { arrived } from './conversations.js'
import { isAway, useDaemon, useInForce } from './daemon.js'
import { Decisions } from './decisions.jsx'
import { Figures } from './figures.jsx'
import { GoOn } from './go_on.jsx'
import { plain, t } from './language.js'
import { refusalToLift } from './refusals.js'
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
  useEffect(() => {
    arrived(sessionId)
  }, [sessionId])
  // A reply that came with a branch was recorded, and paid for, in the conversation that it came from.
  if (inherited === undefined || seq < inherited) return null
  return <TurnCard key={`${sessionId}/${turn}`} session={sessionId} turn={turn} running={running} />
}

/** @param {{session: string, turn: number, running: boolean}} props */
function TurnCard({ session, turn, running }) {
  const last = useIsLast(session, turn)
  const inForce = useInForce(session)
  // A title or a compaction may end after the last turn, and a subagent after the last turn of any prompt.
  const follow = (/** @type {import('./answers.js').Card | undefined} */ card) =>
    last || Boolean(card?.prompt && card.record && inForce?.runningPrompts.includes(card.record.prompt))
  const { result, error } = useQuery('card', { session, turn }, { follow, whole: (card) => card.record })
  const away = useDaemon(isAway)
  const refusal = last && result ? refusalToLift(result) : undefined
  const shown = [...(result?.decisions ?? []), ...(result?.prompt?.subagents.decisions ?? [])]
  const earlier = refusal && !shown.some(({ id }) => id === refusal.id) ? [refusal] : []
  const absence = away ? !last && t('waiting') : result && inForce?.metering && t('unrecorded')
  return (
    <section className="sidecar sidecar-tail" aria-label={t('card', { turn })} tabIndex={-1}>
      {result?.record ? (
        <div className="sidecar-card">
          <Figures record={result.record} />
          <Remarks record={result.record} />
          <Decisions runs={result} session={session} />
          {result.prompt && result.prompt.totals.turns > 1 && (
            <div className="sidecar-prompt">
              <Totals title={t('prompt')} totals={result.prompt.totals} />
              <Decisions runs={result.prompt.subagents} session={session} bySubagents />
              <Decisions runs={{ decisions: earlier, omitted: 0 }} session={session} />
            </div>
          )}
          {last && !running && <GoOn session={session} decision={refusal} />}
          {last && !running && !result.record.parent && <Changes session={session} />}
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
