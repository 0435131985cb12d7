// The panel that a row of the Ledger opens into.
import { Button } from '@deepseek-ai/dsh-client-ui-primitives'
import { Fragment } from 'react'
import { Advice } from './advice.jsx'
import { isAway, useDaemon } from './daemon.js'
import { Decisions } from './decisions.jsx'
import { Legend } from './figures.jsx'
import { dollars, duration, listed, named, number, plain, t } from './language.js'
import { Remarks } from './remarks.jsx'
import { useQuery } from './use_query.js'

/**
 * @param {object} props
 * @param {string} props.id
 * @param {import('./answers.js').TurnRecord} props.record
 * @param {boolean} props.running
 * @param {() => void} [props.onOpen] Shows its conversation, if this dsh has it.
 */
export function Detail({ id, record, running, onOpen }) {
  const { result, error } = useQuery('card', { session: record.session, turn: record.turn }, { follow: running })
  const away = useDaemon(isAway)
  const fault = away ? !result && t('decisionsAway') : error && t('unreachable', { cause: plain(error) })
  return (
    <section id={id} className="sidecar-card" aria-label={t('card', { turn: record.turn })}>
      <Legend record={record} />
      <Remarks record={record} />
      {result && <Decisions runs={result} session={record.session} />}
      {fault && <p role="alert">{fault}</p>}
      <dl className="sidecar-details">
        {detailsOf(record, running).map(([name, value]) => (
          <Fragment key={name}>
            <dt>{named('detail', name)}</dt>
            <dd>{plain(`${value}`)}</dd>
          </Fragment>
        ))}
      </dl>
      {!running && <Advice record={record} />}
      {onOpen && (
        <p>
          <Button size="sm" variant="outline" onClick={onOpen}>
            {t('openConversation')}
          </Button>
        </p>
      )}
    </section>
  )
}

/**
 * A turn's details by name, less the empty ones.
 * @param {import('./answers.js').TurnRecord} record
 * @param {boolean} running
 */
function detailsOf(record, running) {
  const usage = Object.fromEntries(Object.entries(record.tokens).map(([kind, count]) => [kind, number(count)]))
  return Object.entries({
    reason: !running && named('reason', record.reason),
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
