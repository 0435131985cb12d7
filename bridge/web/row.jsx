// One turn in the Ledger, and its detail panel.
import { Tag } from '@deepseek-ai/dsh-client-ui-primitives'
import { Fragment, useId, useRef, useState } from 'react'
import { Advice } from './advice.jsx'
import { Decisions } from './decisions.jsx'
import { Bar, costOf, Flags, Legend, tokensOf } from './figures.jsx'
import { duration, named, number, plain, t } from './language.js'
import { useQuery } from './use_query.js'

/** @param {{row: import('./answers.js').Row, withProject: boolean}} props */
export function Row({ row, withProject }) {
  const [open, setOpen] = useState(false)
  const button = useRef(/** @type {HTMLButtonElement | null} */ (null))
  const id = useId()

  /** @param {import('react').KeyboardEvent} press */
  function closeOnEscape(press) {
    if (!open || press.key !== 'Escape' || press.nativeEvent.isComposing) return
    press.stopPropagation()
    setOpen(false)
    button.current?.focus()
  }

  return (
    <li className="sidecar-entry" onKeyDown={closeOnEscape}>
      <button
        type="button"
        className="sidecar-row"
        aria-expanded={open}
        aria-controls={id}
        ref={button}
        onClick={() => setOpen(!open)}
      >
        <span className="sidecar-quiet">{row.time}</span>
        <span className="sidecar-line">
          <span>{t('turn', { turn: row.turn })}</span>
          {withProject && <span className="sidecar-quiet sidecar-project">{plain(folderOf(row.project))}</span>}
          {row.parent && <Tag>{t('subagent')}</Tag>}
          {row.imported && <Tag>{t('imported')}</Tag>}
          {row.reason && row.reason !== 'completed' && <Tag>{named('reason', row.reason)}</Tag>}
          <Flags record={row} />
        </span>
        <Bar record={row} />
        <span>{duration(row.totalMs)}</span>
        <span className="sidecar-quiet sidecar-wide">{tokensOf(row)}</span>
        <span className="sidecar-quiet">{costOf(row)}</span>
      </button>
      {open && <Detail id={id} record={row} />}
    </li>
  )
}

/** @param {{id: string, record: import('./answers.js').TurnRecord}} props */
function Detail({ id, record }) {
  const { result, error } = useQuery('card', { session: record.session, turn: record.turn })
  return (
    <section id={id} className="sidecar-card" aria-label={t('card', { turn: record.turn })}>
      <Legend record={record} />
      <dl className="sidecar-details">
        {detailsOf(record).map(([name, value]) => (
          <Fragment key={name}>
            <dt>{named('detail', name)}</dt>
            <dd>{plain(`${value}`)}</dd>
          </Fragment>
        ))}
      </dl>
      {result && <Decisions card={result} />}
      {error && <p role="alert">{t('unreachable', { cause: plain(error) })}</p>}
      <Advice record={record} />
    </section>
  )
}

/** A turn's details by name, less the empty ones. @param {import('./answers.js').TurnRecord} record */
function detailsOf(record) {
  const usage = Object.fromEntries(Object.entries(record.tokens).map(([kind, count]) => [kind, number(count)]))
  return Object.entries({
    reason: named('reason', record.reason),
    model: record.model,
    firstChunk: record.firstChunkMs !== null && duration(record.firstChunkMs),
    tokens: record.tokens.total && t('usage', usage),
    slowest: record.slowest.join(', '),
    retries: record.retries,
    errors: record.errors,
    denials: Object.entries(record.denials)
      .map(([policy, count]) => `${policy} ${count}`)
      .join(', '),
    gate: record.gate,
    project: record.project,
    session: record.session,
    parent: record.parent,
  }).filter(([, value]) => value)
}

/** @param {string} path */
function folderOf(path) {
  return path.split(/[\\/]/).findLast(Boolean) ?? path
}
