// The card's buttons that show and undo what the latest prompt changed, and the running prompt's line with its stop.
import { Button } from '@deepseek-ai/dsh-client-ui-primitives'
import { useState } from 'react'
import { ask, refresh } from './daemon.js'
import { keepFocusNear } from './focus.js'
import { dollars, plain, t } from './language.js'
import { useAction } from './use_action.js'
import { useQuery } from './use_query.js'

/** @typedef {import('./answers.js').Results['command']} Outcome */

/** Runs `/sidecar` commands, and keeps the latest one's outcome. @param {string} session */
function useCommand(session) {
  const [outcome, setOutcome] = useState(/** @type {Outcome & {line: string} | undefined} */ (undefined))
  const { act, error } = useAction()
  /** @param {string} line */
  const run = (line) =>
    act(async () => {
      setOutcome({ ...(await ask('command', { session, line })), line })
      await refresh()
    })
  return { run, outcome, error, clear: () => setOutcome(undefined) }
}

/** @param {{session: string}} props */
export function Changes({ session }) {
  const files = useQuery('statusline', { session }, { follow: true }).result?.files
  const { run, outcome, error, clear } = useCommand(session)
  if (!files) return null
  const { confirm } = outcome ?? {}
  const shown = outcome?.line === 'diff'
  const [first, second] = confirm
    ? [
        { label: t('changes.confirm'), click: () => run(confirm) },
        { label: t('changes.cancel'), click: clear },
      ]
    : [
        { label: t(shown ? 'changes.hide' : 'changes.show'), click: shown ? clear : () => run('diff') },
        { label: t('changes.undo'), click: () => run('undo') },
      ]
  return (
    <div className="sidecar-changes" aria-live="polite">
      {outcome && <pre className="sidecar-output">{outcome.text}</pre>}
      {error && <p role="alert">{t('failed', { cause: plain(error) })}</p>}
      <div className="sidecar-actions">
        {[first, second].map(({ label, click }, place) => (
          <Button key={place} size="sm" variant="outline" onClick={(event) => event.detail > 1 || click()}>
            {label}
          </Button>
        ))}
      </div>
    </div>
  )
}

/** @param {{session: string}} props */
export function SoFar({ session }) {
  const { result } = useQuery('statusline', { session }, { follow: true })
  const { run, outcome, error } = useCommand(session)
  if (!result?.running) return null
  const cause = error || (outcome?.failed && outcome.text)
  return (
    <div className="sidecar-go-on">
      <p className="sidecar-said sidecar-quiet">
        {t('soFar', { usd: dollars(result.costUsd), files: result.files })}
        {cause && <span role="alert"> {plain(cause)}</span>}
      </p>
      <Button size="sm" variant="ghost" onClick={({ currentTarget }) => run('stop').then(keepFocusNear(currentTarget))}>
        {t('soFar.stop')}
      </Button>
    </div>
  )
}
