// The card under a reply.
import { Advice } from './advice.jsx'
import { isAway, useDaemon } from './daemon.js'
import { Decisions } from './decisions.jsx'
import { Figures } from './figures.jsx'
import { plain, t } from './language.js'
import { Status } from './status.jsx'
import { useIsLast } from './use_is_last.js'
import { useQuery } from './use_query.js'

/** @param {{sessionId: string, turn: {turn: number}}} props */
export function Card({ sessionId, turn: { turn } }) {
  return <TurnCard key={`${sessionId}/${turn}`} session={sessionId} turn={turn} />
}

/** @param {{session: string, turn: number}} props */
function TurnCard({ session, turn }) {
  const last = useIsLast(session, turn)
  // The last turn's record can still change: the cost of a title or a compaction is added to it.
  const { result, error } = useQuery('card', { session, turn }, { follow: last, whole: (card) => card.record })
  const away = useDaemon(isAway)
  const metering = useDaemon((known) => known.inForce?.metering)
  const absence = away ? !last && t('waiting') : result && metering && t('unrecorded')
  return (
    <section className="sidecar sidecar-tail" aria-label={t('card', { turn })}>
      {result?.record ? (
        <div className="sidecar-card">
          <Figures record={result.record} />
          <Decisions card={result} />
          <Advice record={result.record} />
        </div>
      ) : error && !away ? (
        <p className="sidecar-quiet">{t('unreachable', { cause: plain(error) })}</p>
      ) : (
        absence && <p className="sidecar-quiet">{absence}</p>
      )}
      {last && <Status />}
    </section>
  )
}
