// The sessions of one harness process, and the daemon's orders to them.
import { Gateway } from './gateway.js'
import { describePrompt } from './person.js'
import { pause } from './session.js'

const MAX_SESSIONS = 1024
const LISTEN_AGAIN_MS = 1000
/** A harness that is exiting gives its plugins little more than a second. */
const LAST_SEND_MS = 700
const LAST_CHECKPOINT_MS = 300

/** @template {import('./session.js').Session} S */
export class Sessions {
  /** @type {Map<string, S>} */
  byId = new Map()
  #listening = false

  /**
   * @param {import('./client.js').Host} host
   * @param {string} folder The harness's hook folder.
   */
  constructor(host, folder) {
    this.gateway = new Gateway(host, folder)
    this.ready = this.gateway.start()
  }

  /** Adds a session, and forgets an idle one if there are too many. @param {S} session */
  add(session) {
    const idle = this.byId.size >= MAX_SESSIONS && [...this.byId.values()].find((each) => !each.turnId)
    if (idle) this.byId.delete(idle.id)
    session.root = this.byId.get(session.parent ?? '')?.root ?? session.root
    session.remedies = this.byId.get(session.parent ?? '')?.remedies ?? session.remedies
    if (!this.byId.has(session.id)) this.byId.set(session.id, session)
  }

  /** Ends the running turns and sends what is left, as the harness exits or closes those sessions. @param {S[]} [ending] */
  async end(ending = [...this.byId.values()]) {
    await this.ready
    for (const each of ending) if (each.turnId) each.endTurn(each.stop ? 'stopped' : 'interrupted')
    const recorded = Promise.all(ending.map((each) => each.checkpoints.settled))
    await Promise.race([recorded, pause(LAST_CHECKPOINT_MS)])
    await this.gateway.send({}, Math.min(LAST_SEND_MS, this.gateway.settings.deadline_ms))
  }

  /** Carries out the daemon's orders, and keeps the status line current, for as long as a turn is running. */
  async listen() {
    if (this.#listening) return
    this.#listening = true
    const { host } = this.gateway
    const attended = !(await host.isHeadless())
    let wasAway = false
    while ([...this.byId.values()].some((session) => session.turnId)) {
      if (attended) void this.#showStatus()
      const orders = await this.gateway.orders()
      if (orders && wasAway) this.#reportRunning()
      wasAway = !orders
      if (!orders) await pause(LISTEN_AGAIN_MS)
      for (const { order, session: id, turn, text, decisions = [] } of orders ?? []) {
        const session = this.byId.get(id)
        if (!session?.turnId || session.turn !== turn || session.stop) continue
        if (order === 'wake') session.wakes += 1
        if (order === 'cancel') await session.cancel({ command: 'stop', text, decisions })
      }
    }
    this.#listening = false
    if (attended) host.setStatus()
  }

  /** Sends an event with no effect for each running turn, which tells a daemon that has restarted that it runs on. */
  #reportRunning() {
    for (const session of this.byId.values())
      if (session.turnId) session.report('applied', { command: 'retry', decisions: [], status: 'issued' })
  }

  async #showStatus() {
    const { host, post } = this.gateway
    const running = [...this.byId.values()].findLast((session) => session.turnId)
    const line = running && (await describePrompt(post, 'statusline', running.place))
    if (this.#listening) host.setStatus((line ?? 'the daemon does not answer') || undefined)
  }
}
