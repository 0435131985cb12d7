// Chooses a view's period, and shows its other filters so that each can be removed.
import { plain } from '../web/language.js'
import { addressOf, NAMES } from './address.js'
import { useTitles } from './live.js'
import { projectName, say } from './words.js'

const DAY = /^\d{4}-\d\d-\d\d$/

/** Returns a function that gives the name to show for a project, model or harness. */
export function useNames() {
  const titleOf = useTitles()
  return (/** @type {string} */ kind, /** @type {string} */ name) =>
    (kind === 'project' ? projectName : kind === 'harness' ? titleOf : plain)(name) || say('unknown')
}

/** @param {{view: string, filters: import('./address.js').Filters, choices: [string, string | undefined][]}} props */
export function Period({ view, filters, choices }) {
  const nameOf = useNames()
  const to = (/** @type {import('./address.js').Filters} */ changed) =>
    addressOf(view, { ...filters, skip: undefined, ...changed })

  /** @param {'since' | 'until'} name */
  const dayField = (name) => (
    <label>
      {say(name === 'since' ? 'from' : 'to')}
      <input
        type="date"
        min="2000-01-01"
        max="9999-01-01"
        // While a year is being typed the field is not valid, and only it knows what it holds.
        ref={(field) => {
          if (field && field !== document.activeElement) field.value = filters[name]?.match(DAY)?.[0] ?? ''
        }}
        onChange={({ target }) => target.validity.valid && location.replace(to({ [name]: target.value || undefined }))}
      />
    </label>
  )

  return (
    <div className="period">
      <nav className="segments" aria-label={say('period')}>
        {choices.map(([label, since]) => (
          <a
            key={label}
            href={to({ since, until: undefined })}
            aria-current={since === filters.since && !filters.until}
          >
            {label}
          </a>
        ))}
      </nav>
      <div className="days">
        {dayField('since')}
        {dayField('until')}
      </div>
      {NAMES.map((kind) => {
        const name = filters[kind] !== undefined && nameOf(kind, filters[kind])
        return (
          name && (
            <a key={kind} className="chip" href={to({ [kind]: undefined })} aria-label={say('remove', { name })}>
              {name} ×
            </a>
          )
        )
      })}
    </div>
  )
}
