// The button that grants a prompt more, and has it go on.
import { Button } from '@deepseek-ai/dsh-client-ui-primitives'
import { useState } from 'react'
import { ask, refresh, useInForce } from './daemon.js'
import { carriedOut } from './decision.jsx'
import { dollars, listed, plain, t } from './language.js'
import { Prose } from './prose.jsx'
import { useAction } from './use_action.js'

/**
 * Whether a limit that a grant lifts has cut this prompt short, since its latest grant.
 * @param {import('./answers.js').Card} card
 */
export function wantsGrant({ decisions, prompt }) {
  if (!prompt) return false
  return [...decisions, ...prompt.subagents.decisions].some(
    (run) => run.id > prompt.latestGrant && carriedOut(run) && isLifted(run),
  )
}

/** No grant gives a model a price, or ends a provider's wait. @param {import('./answers.js').Decision} decision */
function isLifted({ command, policy, figures }) {
  if (command === 'deny') return policy === 'budget' && !figures.on_failure
  return command === 'stop' && (policy === 'spend' ? !figures.model : ['stop', 'progress', 'person'].includes(policy))
}

/** @param {{session: string, offered: boolean}} props */
export function GoOn({ session, offered }) {
  const [heldBy, setHeldBy] = useState(/** @type {string[]} */ ([]))
  const { act, error } = useAction()
  const inForce = useInForce(session)
  if (!inForce || !(offered || heldBy.length || error)) return null

  async function grant() {
    setHeldBy((await ask('go_on', { session, language: t('locale') })).heldBy)
    await refresh()
  }

  return (
    <div className="sidecar-go-on">
      <div className="sidecar-said" aria-live="polite">
        {heldBy.length ? (
          <p>
            <Prose text={t('goOn.held', { caps: listed(heldBy.map((cap) => `\`${cap}\``)) })} />
          </p>
        ) : (
          <p className="sidecar-quiet">{t('goOn.grants', { usd: dollars(inForce.grantUsd) })}</p>
        )}
        {error && <p role="alert">{t('failed', { cause: plain(error) })}</p>}
      </div>
      <Button size="sm" variant="outline" onClick={(click) => click.detail > 1 || act(grant)}>
        {t('goOn')}
      </Button>
    </div>
  )
}
