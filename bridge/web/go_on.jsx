// The button that grants a prompt more, and has it go on.
import { Button } from '@deepseek-ai/dsh-client-ui-primitives'
import { useState } from 'react'
import { ask, refresh, useInForce } from './daemon.js'
import { keepFocusNear } from './focus.js'
import { dollars, listed, plain, t } from './language.js'
import { Prose } from './prose.jsx'
import { useAction } from './use_action.js'

/** @param {{session: string, decision?: import('./answers.js').Decision}} props The decision is the one that it answers. */
export function GoOn({ session, decision }) {
  const [outcome, setOutcome] = useState(/** @type {{to: typeof decision, heldBy: string[]} | undefined} */ (undefined))
  const { act, error } = useAction()
  const inForce = useInForce(session)
  // After a grant that a shared cap outlasts, the decision is no longer open, and the button is still needed.
  const answered = !decision || decision.id === outcome?.to?.id ? outcome : undefined
  const heldBy = answered?.heldBy ?? []
  const open = answered ? (heldBy.length ? answered.to : undefined) : decision
  if (!inForce || !open) return null

  const grant = async (/** @type {HTMLElement} */ button) => {
    const press = { session, decision: open.id, held: open.command === 'hold', language: t('locale') }
    const settleFocus = keepFocusNear(button)
    const { heldBy } = await ask('go_on', press)
    if (!heldBy.length) settleFocus()
    setOutcome({ to: open, heldBy })
    await refresh()
  }

  const caps = listed(heldBy.map((cap) => `\`${cap}\``))
  return (
    <div className="sidecar-go-on">
      <div className="sidecar-said" aria-live="polite">
        {heldBy.length ? (
          <p>
            <Prose text={heldBy.includes('night') ? t('goOn.night') : t('goOn.held', { caps })} />
          </p>
        ) : (
          <p className="sidecar-quiet">{t('goOn.grants', { usd: dollars(inForce.grantUsd) })}</p>
        )}
        {error && <p role="alert">{t('failed', { cause: plain(error) })}</p>}
      </div>
      <Button
        size="sm"
        variant="outline"
        onClick={({ detail, currentTarget }) => detail > 1 || act(() => grant(currentTarget))}
      >
        {t('goOn')}
      </Button>
    </div>
  )
}
