// A turn's advice, and the person's answer to it. An answer holds for every turn with that kind of advice.
import { Button, Input } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useRef, useState } from 'react'
import { ask, refresh, useDaemon } from './daemon.js'
import { moment, named, plain, t } from './language.js'

const MAX_NOTE_CHARS = 2000

/** @typedef {import('./answers.js').AdviceKind} AdviceKind */

/** @param {{record: import('./answers.js').TurnRecord}} props */
export function Advice({ record: { adviceKind: kind, suggestion, session, turn } }) {
  const inForce = useDaemon((known) => known.inForce)
  const answer = inForce?.advice.find((given) => given.kind === kind)
  // The card on which advice was rejected keeps it, for the sake of Undo.
  const muted = answer?.decision === 'reject' && !(answer.session === session && answer.turn === turn)
  if (!inForce || !suggestion || muted) return null
  return <Offer kind={kind} answer={answer} where={{ session, turn }} />
}

/**
 * @param {object} props
 * @param {AdviceKind} props.kind
 * @param {import('./answers.js').AdviceAnswer} [props.answer]
 * @param {{session?: string, turn?: number}} [props.where]
 * @param {() => void} [props.onAnswered]
 */
export function Offer({ kind, answer, where, onAnswered }) {
  const [note, setNote] = useState(/** @type {string | undefined} */ (undefined))
  const [error, setError] = useState('')
  const [answers, setAnswers] = useState(0)
  const busy = useRef(false)
  const actions = useRef(/** @type {HTMLDivElement | null} */ (null))

  // The button that was pressed is gone, and the keyboard's place would go with it.
  useEffect(() => {
    if (answers) actions.current?.querySelector('button')?.focus()
  }, [answers])

  /**
   * @param {'accept' | 'reject' | 'undo'} decision
   * @param {import('react').MouseEvent} click
   */
  async function give(decision, click) {
    // The second half of a double click would land on Undo.
    if (busy.current || click.detail > 1) return
    busy.current = true
    try {
      await ask('advise', { kind, decision, note, ...where })
      await refresh()
      setNote(undefined)
      setError('')
      setAnswers(answers + 1)
      onAnswered?.()
    } catch (failure) {
      setError(/** @type {Error} */ (failure).message)
    }
    busy.current = false
  }

  const button = (/** @type {'accept' | 'reject' | 'undo'} */ decision) => (
    <Button key={decision} size="sm" variant="outline" onClick={(click) => give(decision, click)}>
      {t(decision)}
    </Button>
  )
  return (
    <fieldset className="sidecar-advice" aria-label={t('advice')}>
      <p>{named('advice', kind)}</p>
      <div className="sidecar-said">
        <p className={answer?.decision === 'accept' ? 'sidecar-accepted' : 'sidecar-quiet'} aria-live="polite">
          {consequence(kind, answer)}
        </p>
        {answer?.note && <p className="sidecar-text">{t('noted', { note: plain(answer.note) })}</p>}
        {error && <p role="alert">{t('failed', { cause: plain(error) })}</p>}
      </div>
      {!answer && note !== undefined && (
        <Input
          autoFocus
          className="sidecar-note"
          aria-label={t('note')}
          placeholder={t('note')}
          maxLength={MAX_NOTE_CHARS}
          value={note}
          onChange={(change) => setNote(change.target.value)}
        />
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
 * @param {import('./answers.js').AdviceAnswer} [answer]
 */
function consequence(kind, answer) {
  const tightens = kind === 'retry' || kind === 'tool' || kind === 'model'
  const effect = t(tightens ? `effect.${kind}` : 'effect.none')
  if (!answer) return t(tightens ? 'offer' : 'offer.none', { effect })
  return t(answer.decision === 'accept' ? 'accepted' : 'rejected', { effect, until: moment(answer.until) })
}
