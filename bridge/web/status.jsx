// Whatever keeps the sidecar from guarding or metering as usual, right now.
import { useDaemon } from './daemon.js'
import { moment, plain, t } from './language.js'

export function Status() {
  const known = useDaemon((all) => all)
  return (
    <div className="sidecar-status" role="status">
      {warnings(known).map((text) => (
        <p key={text}>
          <Prose text={plain(text)} />
        </p>
      ))}
    </div>
  )
}

/** Sets what stands between backticks as code. @param {{text: string}} props */
export function Prose({ text }) {
  return text.split('`').map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))
}

/** @param {import('./daemon.js').Known} known */
function warnings({ health, inForce, error }) {
  if (health?.away) {
    return [`${t('away', { cause: health.away })} ${t(health.denies ? 'away.deny' : 'away.allow')}`, ...health.faults]
  }
  return [
    error && t('unreachable', { cause: error }),
    health?.paused && (health.pausedUntil ? t('pausedUntil', { until: moment(health.pausedUntil) }) : t('paused')),
    health?.observing && t('observing'),
    health?.suspended.length && t('suspended', { policies: health.suspended.join(', ') }),
    inForce?.metering === false && t('unmetered'),
    ...(health?.faults ?? []),
  ].flatMap((text) => text || [])
}
