// A turn's advice, and the person's answer to it. An answer holds for every turn with that kind of advice.
import { Button } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useRef, useState } from 'react'
import { ask, refresh, useInForce } from './daemon.js'
import { moment, named, plain, t } from './language.js'
import { Note } from './note.jsx'
import { useAction } from './use_action.js'

/** These ask nothing of the person, and the card's bar shows as much. */
const NOTHING_TO_SAY = ['empty', 'balanced', 'idle']

/** @typedef {import('./answers.js').AdviceKind} AdviceKind */

/** @param {{record: import('./answers.js').TurnRecord}} props */
export function Advice({ record: { adviceKind: kind, suggestion, session, turn } }) {
  const inForce = useInForce(session)
  const answer = inForce?.advice.find((given) => given.kind === kind)
  // The card on which advice was rejected keeps it, for the sake of Undo.
  const muted = answer?.decision === 'reject' && !(answer.session === session && answer.turn === turn)
  if (!inForce || !suggestion || muted || NOTHING_TO_SAY.includes(kind)) return null
  const tightens = inForce.tightens.includes(kind)
  if (!tightens && !answer) return <p className="sidecar-advice">{named('advice', kind)}</p>
  return <Offer kind={kind} tightens={tightens} answer={answer} where={{ session, turn }} />
}

/**
 * @param {object} props
 * @param {AdviceKind} props.kind
 * @param {boolean} props.tightens Whether accepting it changes a guard, under the settings in force.
 * @param {import('./answers.js').AdviceAnswer} [props.answer]
 * @param {{session?: string, turn?: number}} [props.where]
 * @param {() => void} [props.onAnswered]
 */
export function Offer({ kind, tightens, answer, where, onAnswered }) {
  const [note, setNote] = useState(/** @type {string | undefined} */ (undefined))
  const [moves, setMoves] = useState(0)
  const { act, error } = useAction()
  const actions = useRef(/** @type {HTMLDivElement | null} */ (null))

  // The button or the note that was in use is gone, and the keyboard's place would go with it.
  useEffect(() => {
    if (moves) actions.current?.querySelector('button')?.focus()
  }, [moves])

  function closeNote() {
    setNote(undefined)
    setMoves(moves + 1)
  }

  /** @param {'accept' | 'reject' | 'undo'} decision */
  function give(decision) {
    act(async () => {
      await ask('advise', { kind, decision, note, ...where })
      await refresh()
      closeNote()
      onAnswered?.()
    })
  }

  // The second half of a double click would land on Undo.
  const button = (/** @type {'accept' | 'reject' | 'undo'} */ decision) => (
    <Button key={decision} size="sm" variant="outline" onClick={(click) => click.detail > 1 || give(decision)}>
      {t(decision)}
    </Button>
  )
  return (
    <fieldset className="sidecar-advice" aria-label={t('advice')}>
      <p>{named('advice', kind)}</p>
      <div className="sidecar-said">
        <p className={answer?.decision === 'accept' ? 'sidecar-accepted' : 'sidecar-quiet'} aria-live="polite">
          {consequence(kind, tightens, answer)}
        </p>
        {answer?.note && <p className="sidecar-text">{t('noted', { note: plain(answer.note) })}</p>}
        {error && <p role="alert">{t('failed', { cause: plain(error) })}</p>}
      </div>
      {!answer && note !== undefined && (
        <Note value={note} onChange={setNote} onSave={() => give('accept')} onClose={closeNote} />
      )}
      <div className="sidecar-actions" ref={actions}>
        {answer ? button('undo') : [button('accept'), button('reject')]}
        {!answer && note === undefined && (
          <Button size="sm" onClick={() => setNote('')}>
            {t('addNote')}
          </Button>
        )}
      </div>
    </fieldset>
  )
}

/**
 * @param {AdviceKind} kind
 * @param {boolean} tightens
 * @param {import('./answers.js').AdviceAnswer} [answer]
 */
function consequence(kind, tightens, answer) {
  const effect = named('effect', kind)
  if (!answer) return t('offer', { effect })
  const until = moment(answer.until)
  if (answer.decision === 'reject') return t('rejected', { until })
  return t(tightens ? 'accepted' : 'accepted.idle', { effect, until })
}
