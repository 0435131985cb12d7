// One prompt: its figures, its timeline of turns and decisions, and its changes.
import { Decision } from '../web/decision.jsx'
import { Bar, costOf, Legend } from '../web/figures.jsx'
import { duration, number, plain, t } from '../web/language.js'
import { Mark, Marks } from '../web/marks.jsx'
import { Prose } from '../web/prose.jsx'
import { Remarks } from '../web/remarks.jsx'
import { wordsFor } from '../web/wording.js'
import { Changes } from './changes.jsx'
import { samePrompt, useLive, useTitles } from './live.js'
import { Needs } from './needs.jsx'
import { Empty, Footnote, figuresOf, Pending, Section, Tiles, useFirst } from './parts.jsx'
import { Outcome } from './review.jsx'
import { useCall } from './server.js'
import { projectName, say, when } from './words.js'

/** @typedef {import('./answers.js').Timeline} Timeline */

const FIRST_ENTRIES = 12
const UNDER_WAY = ['running', 'resuming', 'held', 'approval']

/** @param {{filters: import('./address.js').Filters}} props */
export function Prompt({ filters: { host = '', session = '', prompt } }) {
  const which = { host, session, prompt: Number(prompt), harness: '', project: '' }
  const running = useLive().now?.present?.prompts.find((each) => samePrompt(each, which))
  const version = JSON.stringify([running?.state, running?.costUsd, running?.changedFiles])
  const answer = useCall('prompt', which, { version })
  const titleOf = useTitles()
  if (!answer.result) return <Pending {...answer} />
  const { line, needs, checkpoints, timezone } = answer.result
  const about = [
    titleOf(line.harness),
    when(line.startedAt, timezone, 'moment'),
    line.project,
    say('promptOf', { prompt: line.prompt, session }),
  ]
  return (
    <div className="stack">
      <div>
        <div className="line">
          <h1>{projectName(line.project)}</h1>
          <Outcome line={line} />
        </div>
        <p className="quiet about">{plain(about.filter(Boolean).join(' · '))}</p>
        <Tiles figures={figuresOf(line)} />
        <Footnote {...line} />
      </div>
      <Pending {...answer} />
      {needs.length > 0 && <Needs needs={needs} linked={false} />}
      <div className="columns timeline-first">
        <Section title={say('timeline')}>
          <Entries timeline={answer.result} />
        </Section>
        <div className="stack">
          {checkpoints.map((each) => (
            <Changes
              key={each.store + each.id}
              checkpoint={each}
              version={`${running?.changedFiles} ${line.ending}`}
              onRestored={answer.reload}
            />
          ))}
          {!checkpoints.length && (
            <Section title={say('changes')}>
              <Empty text={say(line.changedFiles === 0 ? 'changes.none' : 'changes.lost')} />
            </Section>
          )}
        </div>
      </div>
    </div>
  )
}

/** @param {{timeline: Timeline}} props */
function Entries({ timeline: { turns, decisions, omitted, timezone } }) {
  const timeOf = (/** @type {number} */ at) => <span className="quiet figure">{when(at, timezone, 'second')}</span>
  const entries = [
    ...turns.map((record) => {
      const at = Date.parse(record.startedAt)
      return { at, node: <Turn key={`${record.session} ${record.turn} ${at}`} record={record} time={timeOf(at)} /> }
    }),
    ...runsOf(decisions).map((run) => ({
      at: run.at,
      node: (
        <Decision key={run.id} run={run} words={wordsFor(run)} bySubagent={false}>
          {timeOf(run.at)}
        </Decision>
      ),
    })),
  ]
  const [shown, more] = useFirst(
    entries.toSorted((a, b) => a.at - b.at),
    FIRST_ENTRIES,
  )
  return (
    <>
      {omitted > 0 && (
        <p className="quiet">
          <Prose text={say('timeline.omitted', { count: number(omitted) })} />
        </p>
      )}
      <ol className="card rows timeline">{shown.map(({ node }) => node)}</ol>
      {more}
    </>
  )
}

/** @param {{record: import('../web/answers.js').TurnRecord, time: import('react').ReactNode}} props */
function Turn({ record, time }) {
  return (
    <li>
      <div className="line">
        {time}
        <strong>{t('turn', { turn: record.turn })}</strong>
        {record.parent && <Mark>{t('subagent')}</Mark>}
        <Marks record={UNDER_WAY.includes(record.reason) ? { ...record, reason: '' } : record} />
      </div>
      <p className="figure">
        {plain([duration(record.totalMs), costOf(record), record.model].filter(Boolean).join(' · '))}
      </p>
      <Bar record={record} />
      <Legend record={record} />
      <Remarks record={record} />
    </li>
  )
}

/** Joins the decisions that follow each other and have the same text. @param {Timeline['decisions']} decisions */
function runsOf(decisions) {
  /** @type {import('../web/answers.js').Run[]} */
  const runs = []
  for (const each of decisions) {
    const last = runs.at(-1)
    if (last?.text === each.text && last.command === each.command && last.status === each.status) last.count++
    else
      runs.push({ ...each, count: 1, about: [each.figures.path ?? each.tool ?? []].flat().map(String), aboutMore: 0 })
  }
  return runs
}
