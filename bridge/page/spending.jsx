// The view Spending: cost by day, project, model and harness. Each bar leads to its prompts.
import { duration, number, plain } from '../web/language.js'
import { addressOf, NAMES } from './address.js'
import { DayChart } from './day_chart.jsx'
import { Empty, Footnote, Pending, Section, Tiles, useFirst } from './parts.jsx'
import { Period, useNames } from './period.jsx'
import { useCall } from './server.js'
import { say, when } from './words.js'

/** @typedef {import('./address.js').Filters} Filters */
/** @typedef {import('./answers.js').Spent} Spent */

const EVERY_MS = 60_000
const FIRST_BARS = 8

/** @param {{filters: Filters, theme: string}} props */
export function Spending({ filters, theme }) {
  const answer = useCall('spending', filters, { everyMs: EVERY_MS })
  /** @type {[string, string | undefined][]} */
  const choices = [
    [say('period.today'), 'today'],
    [say('period.days', { count: 7 }), '7d'],
    [say('period.days', { count: 30 }), undefined],
    [say('period.year'), '365d'],
  ]
  return (
    <div className="stack">
      <h1 className="unseen">{say('view.spending')}</h1>
      <Period view="spending" filters={filters} choices={choices} />
      <Pending {...answer} />
      {answer.result && <Charts spending={answer.result} filters={filters} theme={theme} />}
    </div>
  )
}

/** @param {{spending: import('./answers.js').Spending, filters: Filters, theme: string}} props */
function Charts({ spending, filters, theme }) {
  const nameOf = useNames()
  const { total, day: days, last } = spending
  if (!total.turns) return <Empty text={say('spending.none')} hint={say('prompts.hint')} />
  const first = spending.first ?? days[0].name
  const period = { ...filters, since: filters.since ?? first }
  const promptsOn = (/** @type {string} */ day) => addressOf('review', { ...filters, since: day, until: day })
  return (
    <>
      <div>
        <Tiles
          figures={[
            [say('cost'), costOf(total)],
            [say('turns'), number(total.turns)],
            [say('tokens'), total.tokens],
            [say('time'), duration(total.totalMs)],
          ]}
        />
        <Footnote
          estimated={total.estimatedTurns}
          incomplete={total.incompleteTurns}
          unpriced={total.unpricedTurns}
          more={[filters.model && say('prompts.ofModel')]}
        />
      </div>
      <Section title={say('by.day')}>
        <div className="card padded">
          <DayChart days={days} first={first} last={last} theme={theme} addressOf={promptsOn} />
          <details>
            <summary>{say('asList')}</summary>
            <Bars rows={days.toReversed()} first={31} nameOf={(day) => when(day, 'UTC', 'day')} to={promptsOn} />
          </details>
        </div>
      </Section>
      <div className="thirds">
        {NAMES.map((kind) => (
          <Section key={kind} title={say(`by.${kind}`)}>
            <div className="card">
              <Bars
                rows={spending[kind]}
                first={FIRST_BARS}
                nameOf={(name) => nameOf(kind, name)}
                to={(name) => addressOf('review', { ...period, [kind]: name })}
              />
            </div>
          </Section>
        ))}
      </div>
    </>
  )
}

/** @param {Spent} spent */
const costOf = ({ cost }) => (cost === 'unknown' ? say('unknown') : cost)

/** @param {{rows: Spent[], first: number, nameOf: (name: string) => string, to: (name: string) => string}} props */
function Bars({ rows, first, nameOf, to }) {
  const [shown, more] = useFirst(rows, first)
  const most = rows.reduce((most, row) => Math.max(most, row.knownCostUsd), 0) || 1
  const namesakes = Map.groupBy(shown, (row) => nameOf(row.name))
  return (
    <>
      <ul className="bars">
        {shown.map((row) => (
          <li key={row.name}>
            <a className="gauge" href={to(row.name)} title={plain(row.name)}>
              <span>{namesakes.get(nameOf(row.name))?.length === 1 ? nameOf(row.name) : plain(row.name)}</span>
              <span className="figure">{costOf(row)}</span>
              <span className="track">
                <span className="fill" style={{ width: `${(row.knownCostUsd / most) * 100}%` }} />
              </span>
            </a>
          </li>
        ))}
      </ul>
      {more}
    </>
  )
}
