// The buttons that allow a prompt more or stop it, with what came of that.
import { useEffect, useState } from 'react'
import { listed, sentences } from '../web/language.js'
import { Prose } from '../web/prose.jsx'
import { useLive } from './live.js'
import { Failure } from './parts.jsx'
import { call, useAction } from './server.js'
import { inChinese, say, translated } from './words.js'

/**
 * Grants add up, so the button works once for each `occasion`. It stays focusable, so the keyboard keeps its place.
 * @param {{session: string, name: string, allow: boolean, stop: boolean, occasion: unknown, children?: import('react').ReactNode}} props
 */
export function Steering({ session, name, allow, stop, occasion, children }) {
  const { now, reload, announce } = useLive()
  const { act, error } = useAction()
  const [{ said, granted }, setDone] = useState({ said: '', granted: false })
  useEffect(() => setDone({ said: '', granted: false }), [occasion])

  async function grant() {
    const { text, held_by, running } = await call('allow', { session })
    const held = inChinese() && held_by.length && say('stillHeld', { caps: listed(held_by) })
    const outcome = sentences(translated(text, 'granted'), held, !running && say('sendMessage'))
    const goesOn = running && !held_by.length
    if (goesOn) announce(`${name}: ${outcome}`)
    setDone({ said: goesOn ? '' : outcome, granted: true })
    reload()
  }

  async function end() {
    const { sessions, at_next_question } = await call('stop', { session })
    announce(`${name}: ${say(sessions.length ? (at_next_question ? 'stopping.late' : 'stopping') : 'notRunning')}`)
    reload()
  }

  return (
    <>
      <div className="actions">
        {allow && now?.present && (
          <button
            type="button"
            className="primary"
            aria-label={`${say('allow')}: ${name}`}
            aria-disabled={granted}
            onClick={() => granted || act(grant)}
          >
            {say('allow')}
          </button>
        )}
        {stop && now?.present && (
          <button type="button" aria-label={`${say('stop')}: ${name}`} onClick={() => act(end)}>
            {say('stop')}
          </button>
        )}
        {children}
      </div>
      <div className="said" aria-live="polite">
        {said && <Prose text={said} />}
        <Failure error={error} />
      </div>
    </>
  )
}
