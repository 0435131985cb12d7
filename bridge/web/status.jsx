// Shows why the sidecar is not guarding or metering a session as usual, such as an outage or a pause.
import { useDaemon, useInForce } from './daemon.js'
import { listed, moment, plain, sentences, t } from './language.js'
import { Prose, Verbatim } from './prose.jsx'

/** @typedef {import('./answers.js').InForce} InForce */

/** @param {{session: string}} props */
export function Status({ session }) {
  const health = useDaemon((known) => known.health)
  const error = useDaemon((known) => known.error)
  const inForce = useInForce(session)
  const denies = inForce?.denies ?? health?.denies
  const current = health?.away ? undefined : inForce
  const warnings = [
    !health?.away && error && t('unreachable', { cause: error }),
    ...(current ? departures(current, session) : []),
    current && health?.suspended.length && t('suspended', { policies: listed(health.suspended) }),
    ...(health?.faults ?? []),
  ].flatMap((text) => text || [])
  return (
    <div className="sidecar-status" role="status">
      {health?.away && (
        <Warning text={sentences(t('away'), t(denies ? 'away.deny' : 'away.allow'))}>
          <Verbatim label={t('cause')} text={health.away} />
        </Warning>
      )}
      {current?.settingsError && (
        <Warning text={t(current.remote ? 'refused.remote' : 'refused')}>
          <p className="sidecar-text">{plain(current.settingsError)}</p>
        </Warning>
      )}
      {warnings.map((text) => (
        <Warning key={text} text={text} />
      ))}
    </div>
  )
}

/** @param {{text: string, children?: import('react').ReactNode}} props */
export function Warning({ text, children }) {
  return (
    <div className="sidecar-warning">
      <p>
        <Prose text={text} />
      </p>
      {children}
    </div>
  )
}

/**
 * The ways in which the person has set the sidecar to do less.
 * @param {InForce} inForce
 * @param {string} session
 */
function departures({ pause, observing, metering }, session) {
  const resume = pause?.own ? `sidecar resume --session ${session}` : 'sidecar resume'
  const paused = pause?.until ? t('pausedUntil', { until: moment(pause.until) }) : t('paused', { resume })
  return [
    pause && sentences(paused, t(pause.keepCaps ? 'paused.capsKept' : 'paused.capsLifted')),
    observing && t('observing'),
    !metering && t('unmetered'),
  ]
}
