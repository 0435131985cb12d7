// The view Review: the summary of a night or of any period, with a row for each prompt.
import { counted, duration, number, plain, t } from '../web/language.js'
import { Mark } from '../web/marks.jsx'
import { addressOf, addressOfPrompt, NAMES } from './address.js'
import { keyOf, useLive, useTitles } from './live.js'
import { Needs } from './needs.jsx'
import { Empty, Footnote, figuresOf, Pending, Section, Tiles } from './parts.jsx'
import { Period } from './period.jsx'
import { useCall } from './server.js'
import { markedCost, outcomeOf, percent, projectName, say, when } from './words.js'

/** @typedef {import('./address.js').Filters} Filters */
/** @typedef {import('./answers.js').Line} Line */

const EVERY_MS = 60_000
const LISTED = 200
const UNDER_WAY = ['running', 'resuming']

/** @param {{filters: Filters}} props */
export function Review({ filters }) {
  const skip = Math.max(0, Number.parseInt(filters.skip ?? '', 10) || 0)
  // A long period takes long to read, so only the latest hours follow each prompt's start and end.
  const { version } = useLive()
  const recent = !filters.until && [undefined, 'today', '24h'].includes(filters.since)
  const summary = useCall('summary', { ...filters, skip }, recent ? { version, everyMs: EVERY_MS } : {})
  /** @type {[string, string | undefined][]} */
  const choices = [
    [say('period.latest'), undefined],
    [say('period.today'), 'today'],
    [say('period.days', { count: 7 }), '7d'],
    [say('period.days', { count: 30 }), '30d'],
  ]
  return (
    <div className="stack">
      <h1 className="unseen">{say('view.review')}</h1>
      <Period view="review" filters={filters} choices={choices} />
      <Pending {...summary} />
      {summary.result && <Summary recap={summary.result} filters={filters} skip={skip} />}
    </div>
  )
}

/** @param {{recap: import('./answers.js').Recap, filters: Filters, skip: number}} props */
function Summary({ recap: { total, needs, prompts, night, timezone }, filters, skip }) {
  const [since, until] = [total.since, total.until].map((at) => when(at, timezone, 'moment'))
  const title = say(night ? 'range.night' : 'range', { since: Date.parse(total.since) ? since : '…', until })
  if (!total.prompts) {
    return (
      <Section title={title}>
        <Empty text={say('prompts.none')} hint={say('prompts.hint')} />
      </Section>
    )
  }
  const [cost, ...others] = figuresOf(total)
  const days = Map.groupBy(prompts.toReversed(), (line) => when(line.startedAt, timezone, 'day'))
  // A filter may hide the later prompt that has dealt with a need.
  const unfiltered = !filters.until && NAMES.every((name) => filters[name] === undefined)
  const notes = [(night || filters.until) && say('prompts.whole'), filters.model && say('prompts.ofModel')]
  return (
    <>
      <Section title={title}>
        <Tiles
          figures={[
            cost,
            [say('finished'), say('of', { used: number(total.finished), limit: number(total.prompts) })],
            ...others,
          ]}
        />
        <Footnote {...total} more={notes} />
      </Section>
      {unfiltered && !skip && needs.length > 0 && (
        <Section title={say('needs')} count={needs.length}>
          <Needs needs={needs} />
        </Section>
      )}
      <Section title={say('prompts')} count={total.prompts}>
        {[...days].map(([day, lines]) => (
          <div key={day}>
            <h3>{day}</h3>
            <ul className="card rows links">
              {lines.map((line) => (
                <Row key={keyOf(line)} line={line} zone={timezone} />
              ))}
            </ul>
          </div>
        ))}
        {total.prompts > prompts.length && (
          <Pages filters={filters} skip={skip} listed={prompts.length} count={total.prompts} />
        )}
      </Section>
    </>
  )
}

/** @param {{filters: Filters, skip: number, listed: number, count: number}} props */
function Pages({ filters, skip, listed, count }) {
  const link = (/** @type {number} */ to, /** @type {string} */ label) => (
    <a className="button" href={addressOf('review', { ...filters, skip: to > 0 ? `${to}` : undefined })}>
      {label}
    </a>
  )
  return (
    <div className="actions pages">
      {skip > 0 && link(skip - LISTED, say('later'))}
      <span className="quiet">
        {say('prompts.page', { first: number(skip + 1), last: number(skip + listed), count: number(count) })}
      </span>
      {skip + listed < count && link(skip + listed, say('earlier'))}
    </div>
  )
}

/** @param {{line: Line, zone: string}} props */
function Row({ line, zone }) {
  return (
    <li>
      <a className="prompt" href={addressOfPrompt(line)}>
        <span className="quiet figure">{when(line.startedAt, zone, 'time')}</span>
        <span className="line">
          <strong title={plain(line.project)}>{projectName(line.project)}</strong>
          <span className="quiet">{useTitles()(line.harness)}</span>
          <Outcome line={line} />
        </span>
        <span className="facts quiet figure">
          <span>{line.changedFiles ? counted('files', line.changedFiles) : ''}</span>
          <span>{say('row.worked', { time: duration(line.workedMs) })}</span>
          <span>{line.weekPercent === null ? '' : say('row.week', { share: percent(line.weekPercent) })}</span>
        </span>
        <span className="figure cost">{markedCost(line.costUsd, line)}</span>
      </a>
    </li>
  )
}

/** @param {{line: Line}} props */
export function Outcome({ line }) {
  const good = line.outcome.startsWith('finished')
  const bad = line.stoppedBy || ['error', 'interrupted'].includes(line.ending)
  return (
    <>
      <Mark tone={good ? 'plain' : bad ? 'danger' : UNDER_WAY.includes(line.ending) ? 'info' : 'warning'}>
        {outcomeOf(line)}
      </Mark>
      {line.denials > 0 && <Mark tone="warning">{t('denied', { count: line.denials })}</Mark>}
      {line.resumes > 0 && <Mark tone="info">{counted('resumes', line.resumes)}</Mark>}
    </>
  )
}
