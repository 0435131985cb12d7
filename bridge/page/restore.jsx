// The dialog that previews an undo or a redo with its conflicts, and carries out that preview.
import { useEffect, useId, useRef, useState } from 'react'
import { number, plain } from '../web/language.js'
import { Failure, Pending, useFirst } from './parts.jsx'
import { call, useAction, useCall } from './server.js'
import { say, sayWord, translated } from './words.js'

/** @typedef {import('./answers.js').Plan} Plan */

const FIRST = 50

/** @param {{request: {kind: 'undo' | 'redo'}, onClose: () => void, onDone: () => void}} props */
export function Restore({ request, onClose, onDone }) {
  const [force, setForce] = useState(false)
  const [done, setDone] = useState(/** @type {Plan | undefined} */ (undefined))
  const preview = useCall('preview', { ...request, force })
  const { act, busy, error } = useAction()
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null))
  const closer = useRef(/** @type {HTMLButtonElement | null} */ (null))
  const title = useId()
  useEffect(() => dialog.current?.showModal(), [])
  useEffect(() => closer.current?.focus(), [done])

  async function carryOut() {
    setDone(await call('restore', { preview: preview.result?.preview }))
    onDone()
  }

  const plan = done ?? preview.result
  const count = (/** @type {string} */ action) =>
    number(plan?.actions.filter((each) => each.action === action).length ?? 0)
  return (
    <dialog ref={dialog} aria-labelledby={title} onClose={onClose}>
      <h2 id={title} aria-live="polite">
        {done
          ? say('plan.done', { restored: count('restore'), deleted: count('delete') })
          : say(`${request.kind}.title`)}
      </h2>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, which takes the keyboard's focus */}
      <div className="plan" tabIndex={0}>
        <Pending {...preview} />
        {plan && plan.left.length > 0 && <Left left={plan.left} />}
        {!done && plan && (plan.actions.length ? <Actions actions={plan.actions} /> : <p>{say('plan.nothing')}</p>)}
        <p className="quiet">{say('plan.safe')}</p>
      </div>
      {!done && (force || plan?.forceable) && (
        <label className="check">
          <input type="checkbox" checked={force} onChange={() => setForce(!force)} />
          {say('plan.force')}
        </label>
      )}
      <Failure error={error} />
      <div className="actions">
        <button type="button" ref={closer} onClick={() => dialog.current?.close()}>
          {say(done || busy ? 'close' : 'cancel')}
        </button>
        {!done && Boolean(plan?.actions.length) && (
          <button type="button" className="primary" aria-disabled={busy} onClick={() => act(carryOut)}>
            {say(request.kind)}
          </button>
        )}
      </div>
    </dialog>
  )
}

/** @param {{actions: Plan['actions']}} props */
function Actions({ actions }) {
  const [shown, more] = useFirst(
    actions.toSorted((a, b) => Number(b.forced || b.partly) - Number(a.forced || a.partly)),
    FIRST,
  )
  return (
    <>
      <ul className="steps">
        {shown.map(({ path, action, partly, forced }) => (
          <li key={path}>
            <span className={action === 'restore' ? 'added' : 'deleted'}>{sayWord('action', action)}</span>
            <span>
              <code>{path}</code> {(partly || forced) && <em>{say(partly ? 'plan.partly' : 'plan.forced')}</em>}
            </span>
          </li>
        ))}
      </ul>
      {more}
    </>
  )
}

/** @param {{left: Plan['left']}} props */
function Left({ left }) {
  const [shown, more] = useFirst(left, FIRST)
  return (
    <div className="warning">
      <strong>{say('plan.left')}</strong>
      <ul>
        {shown.map(({ path, why, text, detail }) => (
          <li key={path}>
            <code>{path}</code>: {translated(text, `left.${why}`)}
            {detail && ` (${plain(detail)})`}
          </li>
        ))}
      </ul>
      {more}
    </div>
  )
}
