// Renders text: a sentence with code in backticks, or stored text that is folded away.
import { plain } from './language.js'

/** Sets what stands between backticks as code. @param {{text: string}} props */
export function Prose({ text }) {
  return plain(text)
    .split('`')
    .map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))
}

/** Text that was written for a model or a log, folded away under a label. @param {{label: string, text: string}} props */
export function Verbatim({ label, text }) {
  return (
    <details className="sidecar-verbatim">
      <summary>{label}</summary>
      <p className="sidecar-text">{plain(text)}</p>
    </details>
  )
}
