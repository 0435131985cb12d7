// The dsh plugin's host half. It reports events and carries out commands; the daemon decides.
import { fileURLToPath } from 'node:url'
import { Link } from './bus/link.js'
import { Files } from './files.js'
import { deliverMessages } from './hooks/messages.js'
import { watchModel } from './hooks/model.js'
import { watchTools } from './hooks/tools.js'
import { watchTurns } from './hooks/turns.js'
import { Sessions } from './session.js'
import { offerTurnCost } from './turn_cost.js'
import { Warnings } from './warnings.js'
import { serveWeb } from './web.js'

export const name = 'dsh-sidecar'

/** What the hooks share: the link to the daemon, the warnings and the sessions. */
export class Bridge {
  /**
   * @param {string} folder
   * @param {(line: string) => void} print
   */
  constructor(folder, print) {
    this.link = new Link(new Files(folder))
    this.warnings = new Warnings(this.link, print)
    this.sessions = new Sessions(this)
  }
}

/**
 * The entry point that dsh calls to load the plugin.
 * @param {import('./dsh.js').Context} ctx
 * @param {{folder?: string, print?: (line: string) => void}} [config] `folder` holds the login and the settings.
 */
export function apply(ctx, config) {
  const folder = config?.folder ?? fileURLToPath(new URL('.', import.meta.url))
  // Under the SDK, stdout is dsh's RPC channel.
  const bridge = new Bridge(folder, config?.print ?? console.error)
  ctx.effect(() => () => bridge.link.close())
  for (const part of [watchTurns, watchModel, watchTools, deliverMessages, offerTurnCost, serveWeb]) part(ctx, bridge)
}
