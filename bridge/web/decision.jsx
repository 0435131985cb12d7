// One decision, in words for the person. `sidecar ui` shows it too, so it imports nothing of dsh's.
import { listed, named, plain, sentences, t } from './language.js'
import { Mark } from './marks.jsx'
import { Prose, Verbatim } from './prose.jsx'

/** @typedef {import('./answers.js').Run} Run */

const CARRIED_OUT = ['issued', 'applied', 'recorded']
/** @type {Record<string, import('./marks.jsx').Tone>} */
const TONES = { stop: 'stop', deny: 'danger', hold: 'warning', notice: 'warning', alert: 'warning', skip: 'plain' }

/** @param {Run} run */
export function carriedOut({ status }) {
  return CARRIED_OUT.includes(status)
}

/** @param {{run: Run, words?: import('./wording.js').Words, bySubagent: boolean, children?: import('react').ReactNode}} props */
export function Decision({ run, words, bySubagent, children }) {
  const { policy, command, status, text, count } = run
  const done = carriedOut(run)
  const kind = command === 'skip' && policy !== 'continue' ? 'note' : command
  const label = done ? named('command', kind) : status === 'observed' ? named('observed', command) : t('unused')
  const about = listed([...run.about, run.aboutMore && t('andMore', { count: run.aboutMore })])
  return (
    <li>
      <div className="sidecar-line">
        {children}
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
