// The part of the dsh plugin that runs in dsh's process. It reports events and carries out commands; the daemon decides.
import { fileURLToPath } from 'node:url'
import { Link } from './bus/link.js'
import { useDigestKey } from './digests.js'
import { Files } from './files.js'
import { watchHttp } from './hooks/http.js'
import { deliverMessages } from './hooks/messages.js'
import { watchModel } from './hooks/model.js'
import { obeyOrders } from './hooks/orders.js'
import { resumeTurns } from './hooks/resume.js'
import { watchTools } from './hooks/tools.js'
import { watchTurns } from './hooks/turns.js'
import { offerCommand } from './person.js'
import { Recorder } from './recorder.js'
import { Sessions } from './sessions.js'
import { offerTurnCost } from './turn_cost.js'
import { Warnings } from './warnings.js'
import { serveWeb } from './web.js'

export const name = 'dsh-sidecar'

const PARTS = [
  watchTurns,
  watchHttp,
  watchModel,
  resumeTurns,
  watchTools,
  deliverMessages,
  obeyOrders,
  offerTurnCost,
  offerCommand,
  serveWeb,
]

/** What the hooks share: the link to the daemon, the warnings and the sessions. */
export class Bridge {
  /**
   * @param {string} folder
   * @param {(line: string) => void} print
   */
  constructor(folder, print) {
    const files = new Files(folder)
    useDigestKey(files.digestKey())
    this.link = new Link(files)
    this.gatewaySocket = files.gatewaySocket()
    this.recorder = new Recorder(files)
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
  ctx.effect(() => async () => {
    await bridge.sessions.recorded()
    bridge.recorder.close()
    await bridge.link.close()
  })
  for (const part of PARTS) part(ctx, bridge)
}
