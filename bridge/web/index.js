// The part of the dsh plugin that runs in the browser: a card under each reply, a strip over the composer, and the Ledger tab.
import { Card } from './card.jsx'
import { navigateWith } from './conversations.js'
import { Dock } from './dock.jsx'
import { NAMESPACE, speak, t } from './language.js'
import ledgerCss from './ledger.css'
import { Ledger } from './ledger.jsx'
import css from './style.css'

export const inject = ['slots', 'locale']

/** @param {DshClient} ctx */
export function apply(ctx) {
  speak(ctx)
  navigateWith(ctx)
  ctx.effect(() => {
    const style = Object.assign(document.createElement('style'), { textContent: css + ledgerCss })
    document.head.append(style)
    return () => style.remove()
  })
  /** @type {(name: string, component: Parameters<DshClient['slots']['register']>[1], more?: object) => void} */
  const fill = (name, component, more) =>
    // With `locale`, dsh draws the component again when the language changes.
    ctx.slots.inject(name, () => ctx.slots.register({ name, id: NAMESPACE, locale: NAMESPACE, ...more }, component))
  fill('conversation.chat.turnTail', Card, { order: 90 })
  fill('conversation.input.dock', Dock, { order: 90 })
  fill('conversation.view', Ledger, { order: 20, label: () => t('ledger') })
}
