// What the policies did, in words for the person. The text that was stored with each can be unfolded.
import { Button } from '@deepseek-ai/dsh-client-ui-primitives'
import { useState } from 'react'
import { useInForce } from './daemon.js'
import { counted, listed, named, plain, sentences, t } from './language.js'
import { Mark } from './marks.jsx'
import { Prose, Verbatim } from './prose.jsx'
import { wordsFor } from './wording.js'

/** @typedef {import('./answers.js').Run} Run */

const SHOWN = 3
const CARRIED_OUT = ['issued', 'applied', 'recorded']
/** @type {Record<string, import('./marks.jsx').Tone>} */
const TONES = { stop: 'stop', deny: 'danger', hold: 'warning', notice: 'warning', alert: 'warning', skip: 'plain' }

/** @param {Run} run */
export function carriedOut({ status }) {
  return CARRIED_OUT.includes(status)
}

/** @param {{runs: import('./answers.js').Runs, session: string, bySubagents?: boolean}} props */
export function Decisions({ runs, session, bySubagents = false }) {
  const [all, setAll] = useState(false)
  const inForce = useInForce(session)
  const decisions = runs.decisions.filter((run) => !echoes(run, runs.decisions))
  if (!decisions.length) return null
  return (
    <div className="sidecar-decisions">
      <ul>
        {(all ? decisions : decisions.slice(0, SHOWN)).map((run) => (
          <Decision key={run.id} run={run} words={wordsFor(run, inForce)} bySubagent={bySubagents} />
        ))}
      </ul>
      {all && runs.omitted > 0 && (
        <p className="sidecar-quiet">
          <Prose text={counted('omitted', runs.omitted)} />
        </p>
      )}
      {decisions.length > SHOWN && (
        <Button size="sm" aria-expanded={all} onClick={() => setAll(!all)}>
          {t(all ? 'showFewer' : 'showAll')}
        </Button>
      )}
    </div>
  )
}

/** @param {{run: Run, words?: import('./wording.js').Words, bySubagent: boolean}} props */
function Decision({ run, words, bySubagent }) {
  const { policy, command, status, text, count } = run
  const done = carriedOut(run)
  const kind = command === 'skip' && policy !== 'continue' ? 'note' : command
  const label = done ? named('command', kind) : status === 'observed' ? named('observed', command) : t('unused')
  const about = listed([...run.about, run.aboutMore && t('andMore', { count: run.aboutMore })])
  return (
    <li>
      <div className="sidecar-line">
        <Mark tone={done ? (TONES[command] ?? 'info') : 'plain'}>{count > 1 ? `${label} ×${count}` : label}</Mark>
        <span className="sidecar-quiet">
          {plain([bySubagent && t('subagent'), named('policy', policy), about].filter(Boolean).join(' · '))}
        </span>
      </div>
      {words ? (
        <>
          <p>
            <Prose text={sentences(words.finding, done && words.outcome)} />
          </p>
          <Verbatim label={t('verbatim')} text={text} />
        </>
      ) : (
        <p className="sidecar-text">{plain(text)}</p>
      )}
    </li>
  )
}

/**
 * Whether this is a cap's alert or warning, beside a stronger decision on the same cap.
 * @param {Run} run
 * @param {Run[]} all
 */
function echoes({ command, figures: { cap, model } }, all) {
  const stronger = command === 'alert' ? ['notice', 'hold', 'stop'] : command === 'notice' ? ['hold', 'stop'] : []
  return Boolean(cap) && !model && all.some((other) => other.figures.cap === cap && stronger.includes(other.command))
}
