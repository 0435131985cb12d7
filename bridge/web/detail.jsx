// The panel that a row of the Ledger opens into.
import { Fragment } from 'react'
import { Advice } from './advice.jsx'
import { Decisions } from './decisions.jsx'
import { Legend } from './figures.jsx'
import { dollars, duration, listed, named, number, plain, t } from './language.js'
import { Remarks } from './remarks.jsx'
import { useQuery } from './use_query.js'

/** @param {{id: string, record: import('./answers.js').TurnRecord}} props */
export function Detail({ id, record }) {
  const { result, error } = useQuery('card', { session: record.session, turn: record.turn })
  return (
    <section id={id} className="sidecar-card" aria-label={t('card', { turn: record.turn })}>
      <Legend record={record} />
      <Remarks record={record} />
      {result && <Decisions runs={result} session={record.session} />}
      {error && <p role="alert">{t('unreachable', { cause: plain(error) })}</p>}
      <dl className="sidecar-details">
        {detailsOf(record).map(([name, value]) => (
          <Fragment key={name}>
            <dt>{named('detail', name)}</dt>
            <dd>{plain(`${value}`)}</dd>
          </Fragment>
        ))}
      </dl>
      <Advice record={record} />
    </section>
  )
}

/** A turn's details by name, less the empty ones. @param {import('./answers.js').TurnRecord} record */
function detailsOf(record) {
  const usage = Object.fromEntries(Object.entries(record.tokens).map(([kind, count]) => [kind, number(count)]))
  return Object.entries({
    reason: named('reason', record.reason),
    harness: record.harness,
    model: modelsOf(record),
    firstChunk: record.firstChunkMs !== null && duration(record.firstChunkMs),
    tokens: record.tokens.total && t('usage', usage),
    slowest: record.slowest.join(', '),
    retries: record.retries,
    errors: record.errors,
    denials: listed(Object.entries(record.denials).map(([policy, count]) => `${named('policy', policy)} ${count}`)),
    gate: record.gate,
    project: record.project,
    session: record.session,
    parent: record.parent,
  }).filter(([, value]) => value)
}

/** With several, each has its share of the cost. @param {import('./answers.js').TurnRecord} record */
function modelsOf({ model, models }) {
  if (models.length < 2) return model
  const costOf = (/** @type {number | null} */ usd) => (usd === null ? t('cost.unknown') : dollars(usd))
  return listed(models.map((use) => use.model + t('share', { cost: costOf(use.costUsd) })))
}
