// Where a turn's time, tokens and money went.
import { counted, dollars, duration, t } from './language.js'
import { Marks } from './marks.jsx'

/** @typedef {import('./answers.js').TurnRecord} TurnRecord */

/** @param {{record: TurnRecord}} props */
export function Figures({ record }) {
  return (
    <div className="sidecar-figures">
      <div className="sidecar-line">
        <strong>
          {t('turn', { turn: record.turn })} · {duration(record.totalMs)}
        </strong>
        <Marks record={record} />
        <span className="sidecar-end">
          {record.changedFiles ? `${counted('changed', record.changedFiles)} · ` : ''}
          {tokensOf(record)} · {costOf(record)}
        </span>
      </div>
      <Bar record={record} />
      <Legend record={record} />
    </div>
  )
}

/** @param {{record: TurnRecord}} props */
export function Bar({ record }) {
  const parts = partsOf(record)
  const label = t('split', Object.fromEntries(parts.map(({ name, ms }) => [name, duration(ms)])))
  return (
    <span className="sidecar-bar" role="img" aria-label={label}>
      {parts.map(({ name, ms }) => ms > 0 && <span key={name} data-part={name} style={{ flexGrow: ms }} />)}
    </span>
  )
}

/** @param {{record: TurnRecord}} props */
export function Legend({ record }) {
  return (
    <ul className="sidecar-line sidecar-legend">
      {partsOf(record).map(({ name, ms, calls }) => (
        <li key={name}>
          <span data-part={name} />
          {t(name)} {duration(ms)}
          {calls > 0 && ` · ${counted('calls', calls)}`}
        </li>
      ))}
    </ul>
  )
}

/** @param {TurnRecord} record */
export function tokensOf({ imported, tokens }) {
  return imported ? t('tokens.unknown') : counted('tokens', tokens.total)
}

/** @param {TurnRecord} record */
export function costOf({ costUsd, incomplete }) {
  if (costUsd === null) return t('cost.unknown')
  return t(incomplete ? 'cost.atLeast' : 'cost', { cost: dollars(costUsd) })
}

/** @param {TurnRecord} record */
function partsOf(record) {
  return /** @type {const} */ ([
    { name: 'model', ms: record.modelMs, calls: record.modelCalls },
    { name: 'tools', ms: record.toolMs, calls: record.toolCalls },
    { name: 'idle', ms: record.otherMs, calls: 0 },
  ])
}
