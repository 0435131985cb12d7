// What the policies did in a turn, each with the text that the model was given.
import { Button, Tag } from '@deepseek-ai/dsh-client-ui-primitives'
import { useState } from 'react'
import { counted, named, plain, t } from './language.js'
import { Prose } from './status.jsx'

const SHOWN = 3
const CARRIED_OUT = ['issued', 'applied', 'recorded']
/** @type {Record<string, string>} */
const TONES = { deny: 'danger', stop: 'danger', notice: 'warning', alert: 'warning', followup: 'info' }

/** @param {{card: import('./answers.js').Card}} props */
export function Decisions({ card: { decisions, omitted } }) {
  const [all, setAll] = useState(false)
  if (!decisions.length) return null
  return (
    <div className="sidecar-decisions">
      <ul>
        {(all ? decisions : decisions.slice(0, SHOWN)).map((decision) => (
          <Decision key={JSON.stringify(decision)} {...decision} />
        ))}
      </ul>
      {all && omitted > 0 && (
        <p className="sidecar-quiet">
          <Prose text={counted('omitted', omitted)} />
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

/** @param {import('./answers.js').Decision} props */
function Decision({ policy, command, status, tool, text, count }) {
  const done = CARRIED_OUT.includes(status)
  const label = done ? named('command', command) : status === 'observed' ? named('observed', command) : t('unused')
  return (
    <li>
      <div className="sidecar-line">
        <Tag tone={done ? TONES[command] : undefined}>{count > 1 ? `${label} ×${count}` : label}</Tag>
        <span className="sidecar-quiet">{plain(tool ? `${policy} · ${tool}` : policy)}</span>
      </div>
      <p className="sidecar-text">{plain(text)}</p>
    </li>
  )
}
