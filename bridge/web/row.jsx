// One turn in the Ledger.
import { useId, useRef, useState } from 'react'
import { Detail } from './detail.jsx'
import { Bar, costOf, tokensOf } from './figures.jsx'
import { duration, plain, t } from './language.js'
import { Mark, Marks } from './marks.jsx'

/** A UUID of version 7 begins with its time. Eight digits of it stay the same for a minute. */
const ID_START = /^.{0,8}(-.{4}(?=-7))?/

/**
 * @param {object} props
 * @param {import('./answers.js').Row} props.row
 * @param {DshSessions} props.sessions
 * @param {boolean} props.mixed
 * @param {(session: string) => void} props.onOpen
 * @param {boolean} [props.running]
 */
export function Row({ row, sessions, mixed, onOpen, running = false }) {
  const [open, setOpen] = useState(false)
  const button = useRef(/** @type {HTMLButtonElement | null} */ (null))
  const id = useId()

  /** @param {import('react').KeyboardEvent} press */
  function closeOnEscape(press) {
    if (!open || press.key !== 'Escape' || press.nativeEvent.isComposing) return
    press.preventDefault()
    press.stopPropagation()
    setOpen(false)
    button.current?.focus()
  }

  return (
    <li className="sidecar-entry" onKeyDown={closeOnEscape}>
      <button
        type="button"
        className="sidecar-row"
        aria-expanded={open}
        aria-controls={id}
        ref={button}
        onClick={() => setOpen(!open)}
      >
        <span className="sidecar-quiet">{row.time}</span>
        <span className="sidecar-line">
          <span>{t('turn', { turn: row.turn })}</span>
          {mixed && <span className="sidecar-name">{plain(titleOf(row, sessions))}</span>}
          {mixed && <span className="sidecar-name sidecar-quiet">{plain(folderOf(row.project))}</span>}
          {row.parent && <Mark>{t('subagent')}</Mark>}
          {row.imported && <Mark>{t('imported')}</Mark>}
          <Marks record={row} />
        </span>
        <Bar record={row} />
        <span className="sidecar-quiet sidecar-figure sidecar-medium">{duration(row.totalMs)}</span>
        <span className="sidecar-quiet sidecar-figure sidecar-wide">{tokensOf(row)}</span>
        <span className="sidecar-figure">{costOf(row)}</span>
      </button>
      {open && (
        <Detail id={id} record={row} running={running} onOpen={sessions[row.root] && (() => onOpen(row.root))} />
      )}
    </li>
  )
}

/**
 * dsh's title for the conversation, which only this page knows. Without one, the start of its id.
 * @param {import('./answers.js').Row} row
 * @param {DshSessions} sessions
 */
function titleOf({ root, harness }, sessions) {
  return sessions[root]?.title || `${harness} ${root.replace(/^session-/, '').match(ID_START)?.[0]}`.trim()
}

/** @param {string} path */
function folderOf(path) {
  return path.split(/[\\/]/).findLast(Boolean) ?? path
}
