// The loops of one Claude Code process: their prompts and turns, and the daemon's orders to them.
import { Agent } from './agent.js'
import { Gateway } from './gateway.js'
import { Provider, pause } from './steps.js'

/** Any other origin, such as a background task's result, refills no budget. @type {Record<string, string | undefined>} */
const MESSAGE_KINDS = {
  composer: 'person',
  bridge: 'person',
  sdk: 'person',
  'slack-ping': 'person',
  'scheduled-trigger': 'schedule',
}
/** @type {Record<string, string | undefined>} */
const REASONS = { answer: 'completed' }
const MAX_AGENTS = 1024
const LISTEN_AGAIN_MS = 1000
/** Claude Code gives the end of a session 1.5 s. */
const LAST_WORD_MS = 700

/** @typedef {import('./mod.js').Untyped} Untyped */

export class Turns {
  provider = new Provider()
  /** @type {Map<string, Agent>} */
  #agents = new Map()
  /** The main loop that was heard of last. @type {Agent | undefined} */
  #main
  /** The kind of a message that has been submitted, and has not reached the model yet. */
  #message = ''
  #listening = false

  /** @param {import('./mod.js').Host} host */
  constructor(host) {
    this.host = host
    this.gateway = new Gateway(host)
    this.ready = this.gateway.start()
  }

  /** @param {{agentId?: string, turnId?: string}} event */
  async agentOf({ agentId, turnId }) {
    await this.ready
    // Each call to Claude Code takes a millisecond or two, and a session keeps its id throughout a turn.
    const main = this.#main
    if (!agentId && main?.turnId && (turnId ?? main.turnId) === main.turnId) return main
    const id = agentId ?? (await this.host.sessionId())
    if (!this.#agents.has(id)) {
      const listed = agentId ? (await this.host.agents()).find((each) => each.id === agentId) : undefined
      const parent = agentId && (listed?.parentId ?? (await this.host.sessionId()))
      const idle = this.#agents.size >= MAX_AGENTS && [...this.#agents.values()].find((agent) => !agent.turnId)
      if (idle) this.#agents.delete(idle.id)
      if (!this.#agents.has(id)) this.#agents.set(id, new Agent(this.gateway, id, parent))
    }
    const agent = /** @type {Agent} */ (this.#agents.get(id))
    if (!agentId) this.#main = agent
    return agent
  }

  /** The event's agent, in a turn. A turn's start is not heard if it came before the mod was loaded. @param {Untyped} event */
  async runningAgent(event) {
    const agent = await this.agentOf(event)
    if (event.turnId ? event.turnId !== agent.turnId : !agent.turn) {
      await agent.startTurn(event.turnId ?? 'unknown')
      if (agent.parent) agent.report('message', { kind: 'task' })
      void this.#listen()
    }
    if (this.#message && event.turnId && !agent.parent) {
      agent.report('message', { kind: this.#message })
      this.#message = ''
    }
    return agent
  }

  /**
   * @param {Untyped} event
   * @param {Untyped} next
   */
  async submit(event, next) {
    const before = this.#message
    this.#message = MESSAGE_KINDS[event.origin?.kind] ?? before
    const result = await next(event)
    if (result.drop !== undefined) this.#message = before
    return result
  }

  /**
   * Ends a turn, and returns the line that sums it up.
   * @param {Untyped} event
   * @param {AbortSignal} signal
   */
  async complete(event, signal) {
    const agent = await this.agentOf(event)
    if (agent.turnId !== event.turnId) return ''
    for (const task of agent.strayTasks) await this.host.stopTask(task).catch(() => {})
    agent.strayTasks = []
    const cut = event.reason === 'error' && agent.reply?.finish === 'max-tokens' && !agent.stop
    const asked = cut && !agent.parent && { ...agent.reply, queued: Boolean(this.#message) }
    const verdict = asked ? await agent.ask('cutoff', asked, signal) : undefined
    if (verdict?.command === 'followup') await agent.wait(verdict.delay_ms ?? 0, signal)
    const wanted = !signal.aborted && !agent.stop && !this.#message
    if (verdict?.command === 'stop') await this.gateway.show(`${verdict.text}`)
    if (verdict) agent.applied(verdict, wanted || verdict.command === 'stop' ? 'applied' : 'cancelled')
    const stopped = agent.stop && (agent.stop.decisions || event.reason !== 'aborted')
    agent.endTurn(stopped ? 'stopped' : cut ? 'max-tokens' : (REASONS[event.reason] ?? event.reason))
    if (verdict?.command === 'followup' && wanted) void this.host.submit(`${verdict.text}`).catch(() => {})
    const { line } = await this.gateway.send(agent.parent ? {} : { line: { session: agent.id, turn: agent.turn } })
    return line ?? ''
  }

  async end() {
    await this.ready
    for (const agent of this.#agents.values()) if (agent.turnId) agent.endTurn(agent.stop ? 'stopped' : 'interrupted')
    await this.gateway.send({}, Math.min(LAST_WORD_MS, this.gateway.settings.deadline_ms))
  }

  /** Carries out the daemon's orders for as long as a turn is running. */
  async #listen() {
    if (this.#listening) return
    this.#listening = true
    while ([...this.#agents.values()].some((agent) => agent.turnId)) {
      const orders = await this.gateway.orders()
      if (!orders) await pause(LISTEN_AGAIN_MS)
      for (const { order, session, turn, text, decisions = [] } of orders ?? []) {
        const agent = this.#agents.get(session)
        if (!agent?.turnId || agent.turn !== turn || agent.stop) continue
        if (order === 'wake') agent.wakes += 1
        if (order === 'cancel') await this.#cancel(agent, { command: 'stop', text, decisions })
      }
    }
    this.#listening = false
  }

  /**
   * Only the main loop can be aborted. A subagent ends at its next step.
   * @param {Agent} agent
   * @param {import('./mod.js').Command} stop
   */
  async #cancel(agent, stop) {
    agent.stop = stop
    agent.applied(stop)
    if (agent.parent) return
    await this.gateway.show(`${stop.text}`)
    await this.host.abort(agent.turnId).catch(() => {})
  }
}
