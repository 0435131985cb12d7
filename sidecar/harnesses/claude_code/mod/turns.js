// Follows the prompts and turns of one Claude Code process, for its main agent and its subagents.
import { awaitCheck } from './check.js'
import { HOOK_FOLDER } from './hook_folder.js'
import { isOfStep, Requests } from './requests.js'
import { pause, Session } from './session.js'
import { Sessions } from './sessions.js'
import { describeRecord, OwnCost } from './usage.js'
import { windowsInHeaders, windowsInUsage } from './windows.js'

/** Any other origin, such as a background task's result, refills no budget. @type {Record<string, string | undefined>} */
const MESSAGE_KINDS = {
  composer: 'person',
  bridge: 'person',
  sdk: 'person',
  channel: 'person',
  'slack-ping': 'person',
  'scheduled-trigger': 'schedule',
}
/** @type {Record<string, string | undefined>} */
const REASONS = { answer: 'completed' }
/** The usual ports of programs that serve a model from this machine. @type {Record<string, string | undefined>} */
const LOCAL_PROVIDERS = { 11434: 'ollama', 1234: 'lmstudio' }
const LAST_CHARGES_MS = 200

/** @typedef {import('./mod.js').Untyped} Untyped */

export class Agent extends Session {
  /** The latest reply. @type {{finish: string, digest: number, in_call: boolean} | undefined} */
  reply
  /** Settles when a reply that has text is over, and has been reported. @type {Promise<unknown> | undefined} */
  speaking
  /** The commands that a stop found running, which Claude Code has only moved to the background. @type {string[]} */
  strayTasks = []
  /** A permission prompt may be open. */
  asking = false
  /** A reply has told of usage windows since its latest step began. */
  heardWindows = false
  /** The input of its latest reply. @type {{input?: number, cache_read?: number}} */
  context = {}
  /** Settles when its latest reply's advisors have been charged. @type {Promise<unknown> | undefined} */
  charging
}

/** @extends {Sessions<Agent>} */
export class Turns extends Sessions {
  requests = new Requests()
  provider = 'anthropic'
  /** The path of the main agent's log. */
  transcript = ''
  /** The prompt that fails a cancelled headless run, and its turn. @type {{text: string, turnId?: string} | undefined} */
  #closing
  /** The requests outside steps that are being charged. @type {Set<Promise<unknown>>} */
  #charging = new Set()
  /** The main agent that was heard of last. @type {Agent | undefined} */
  #main
  /** The kind of a message that has been submitted, and has not reached the model yet. */
  #message = ''
  /** A person has set a goal, whose rounds are all one turn. */
  #hasGoal = false
  /** The `http.fetch` hook has been shown a reply's headers. */
  #seesHeaders = false
  /** How many hooks that report events are running. */
  #hooks = 0

  /** @param {import('./mod.js').Host} host */
  constructor(host) {
    super(host, HOOK_FOLDER)
    this.host = host
    this.ownCost = new OwnCost(host)
    void host.baseUrl().then((url) => {
      const [, port] = /^https?:\/\/(?:localhost|127\.0\.0\.1|\[::1\]):(\d+)/.exec(url ?? '') ?? []
      this.provider = LOCAL_PROVIDERS[port] ?? this.provider
    })
  }

  /**
   * Notes that a hook has begun that may report events. Returns the function to await before the hook returns.
   * After a reload, Claude Code ends this load's timers and requests with its last hook, and gives no notice of that.
   */
  enterHook() {
    this.#hooks += 1
    return async () => {
      this.#hooks -= 1
      if (!this.#hooks) await this.gateway.flush()
    }
  }

  /**
   * Runs the work of a hook that may report events.
   * @template T
   * @param {() => Promise<T>} work
   */
  inHook(work) {
    const leave = this.enterHook()
    return work().finally(leave)
  }

  /** The text of the stop that is ending the main agent's turn, if there is one. */
  stopText() {
    if (this.#closing?.turnId) return this.#closing.text
    return this.#main?.turnId && this.#main.stop ? this.#main.stop.text || 'Stopped by dsh-sidecar.' : ''
  }

  /**
   * Whether an event belongs to the turn whose one request is refused, so that a cancelled run fails. It is not reported.
   * @param {{turnId: string, text?: string}} event
   */
  isClosingTurn({ turnId, text }) {
    if (this.#closing && text?.includes(this.#closing.text)) this.#closing.turnId ??= turnId
    return this.#closing?.turnId === turnId
  }

  /**
   * Asks before a paid request that prepares a step, such as a compaction. Returns the text of a stop, if there is one.
   * @param {Agent} agent
   * @param {AbortSignal} signal
   */
  async stopBefore(agent, signal) {
    const verdict = await agent.ask('step', { model: agent.model, provider: this.provider }, signal)
    if (verdict?.command !== 'stop') return undefined
    if (!agent.stop) agent.applied(verdict)
    agent.stop = verdict
    return verdict.text
  }

  /**
   * Takes the status and headers of a reply to any request.
   * @param {string | undefined} agentId
   * @param {{status: number, headers: Record<string, string>}} [response]
   */
  hearResponse(agentId, response) {
    this.requests.heardResponse(response)
    const agent = this.byId.get(agentId ?? '') ?? this.#main
    if (!response?.headers || !agent?.turn) return
    this.#seesHeaders = true
    const windows = windowsInHeaders(response)
    if (!windows.readings.length && !windows.overage) return
    agent.heardWindows = true
    agent.reportWindows(windows)
  }

  /** Reports that a step told of no window or, where a mod is shown no headers, Claude Code's own list. @param {Agent} agent */
  async hearNoWindows(agent) {
    const limits = this.#seesHeaders ? [] : await this.host.rateLimits().catch(() => [])
    agent.reportWindows({ readings: windowsInUsage(limits) })
  }

  /**
   * Takes a telemetry record, and charges its request unless a step does.
   * @param {string} event
   * @param {import('./mod.js').RequestRecord} record
   */
  hear(event, record) {
    const isEarlier = isOfStep(record) && !(record.agent_id ? this.byId.get(record.agent_id) : this.#main)?.model
    const charge = async () => {
      const purpose = await this.requests.heardRecord(event, record)
      if (!purpose) return
      // Claude Code runs agents of its own, as for a summary, which take no turns.
      const agent = this.byId.get(record.agent_id ?? '') ?? (await this.agentOf({}))
      if (isEarlier && !agent.turn) await agent.announce()
      if (isEarlier && agent.reloaded) return // the mod's earlier load finishes that step, and reports it
      await this.charge(agent, { purpose, ...describeRecord(record) }, record)
    }
    const charging = charge()
      .catch(() => {})
      .finally(() => this.#charging.delete(charging))
    this.#charging.add(charging)
  }

  /**
   * Reports a paid request that is no step. Between turns, the daemon adds it to the turn before, or else the first.
   * @param {Agent} agent
   * @param {import('./client.js').Fields} fields
   * @param {import('./mod.js').RequestRecord} [record]
   */
  async charge(agent, fields, record) {
    const cost = await this.ownCost.take(record)
    if (!cost && !fields.input && !fields.output) return
    if (!agent.turn) await agent.announce()
    agent.report('model_done', { provider: this.provider, stated_cost: cost, ...fields })
  }

  /**
   * @param {Agent} agent
   * @param {string} turnId
   */
  async startTurn(agent, turnId) {
    await agent.startTurn(turnId)
    if (!agent.parent) await this.ownCost.begin(agent.id)
  }

  async end() {
    await Promise.race([Promise.all(this.#charging), pause(LAST_CHARGES_MS)])
    await super.end()
  }

  /** @param {{agentId?: string, turnId?: string}} event */
  async agentOf({ agentId, turnId }) {
    await this.ready
    // Each call to Claude Code takes a millisecond or two, and a session keeps its id throughout a turn.
    const main = this.#main
    if (!agentId && main?.turnId && (turnId ?? main.turnId) === main.turnId) return main
    const id = agentId ?? (await this.host.sessionId())
    if (!this.byId.has(id)) {
      const listed = agentId ? (await this.host.agents()).find((each) => each.id === agentId) : undefined
      this.add(new Agent(this.gateway, id, agentId && (listed?.parentId ?? (await this.host.sessionId()))))
    }
    const agent = /** @type {Agent} */ (this.byId.get(id))
    if (!agentId) this.#main = agent
    return agent
  }

  /** The event's agent, in a turn. A turn's start is not heard if it came before the mod was loaded. @param {Untyped} event */
  async runningAgent(event) {
    const agent = await this.agentOf(event)
    if (event.turnId ? event.turnId !== agent.turnId : !agent.turn) {
      agent.reply = undefined
      await this.startTurn(agent, event.turnId ?? 'unknown')
      if (agent.parent) agent.report('message', { kind: 'task' })
      void this.listen()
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
    else if (event.command?.name === 'goal') this.#hasGoal = true
    return result
  }

  /**
   * Decides whether the main agent's turn ends, now that it has answered. A `block` in the result sends it back.
   * @param {Untyped} event
   * @param {Untyped} result What a goal and the other hooks have decided.
   * @param {AbortSignal} signal
   */
  async stopping(event, result, signal) {
    if (this.stopText()) return {} // nothing may send a stopped turn back to work
    const agent = await this.agentOf({})
    if (result?.block && this.#hasGoal) agent.report('message', { kind: 'goal' })
    // A subagent's report starts another turn. A command in the background may be a server, which never ends.
    const pausing = event.background_tasks?.some((/** @type {Untyped} */ task) => task.type === 'subagent')
    if (result?.block || pausing) return result
    this.#hasGoal = false
    const socket = await this.host.checkSocket()
    if (!socket) return result
    const asker = { session: agent.id, pid: this.gateway.pid }
    const block = await awaitCheck(this.host.post, socket, asker, () => signal.aborted || Boolean(agent.stop))
    return block ? { ...result, block } : result
  }

  /**
   * Ends a turn, and returns the line that sums it up.
   * @param {Untyped} event
   * @param {AbortSignal} signal
   */
  async complete(event, signal) {
    const agent = await this.agentOf(event)
    if (this.#closing?.turnId === event.turnId) this.#closing = undefined
    if (agent.turnId !== event.turnId) return ''
    for (const task of agent.strayTasks) await this.host.stopTask(task).catch(() => {})
    agent.strayTasks = []
    await agent.charging
    if (!this.requests.recorded && !agent.parent) await this.charge(agent, { model: agent.model, purpose: 'other' })
    const cut = event.reason === 'error' && agent.reply?.finish === 'max-tokens' && !agent.stop
    const asked = cut && !agent.parent && { ...agent.reply, queued: Boolean(this.#message) }
    const verdict = asked ? await agent.ask('cutoff', asked, signal) : undefined
    if (verdict?.command === 'followup') await agent.wait(verdict.delay_ms ?? 0, signal)
    const wanted = !signal.aborted && !agent.stop && !this.#message
    if (verdict?.command === 'stop') await this.host.show(`${verdict.text}`)
    if (verdict) agent.applied(verdict, wanted || verdict.command === 'stop' ? 'applied' : 'cancelled')
    const stopped = agent.stop && (agent.stop.decisions || event.reason !== 'aborted')
    agent.endTurn(stopped ? 'stopped' : cut ? 'max-tokens' : (REASONS[event.reason] ?? event.reason))
    if (verdict?.command === 'followup' && wanted) void this.host.submit(`${verdict.text}`).catch(() => {})
    // Claude Code exits with 0 after an abort, and with 1 after a request that failed.
    const cancelled = stopped && event.reason === 'aborted' && !agent.parent && !this.#message
    if (cancelled && this.requests.intercepted && (await this.host.isHeadless())) {
      this.#closing = { text: `${agent.stop?.text}` }
      void this.host.submit(this.#closing.text).catch(() => {})
    }
    const { line } = await this.gateway.send(agent.parent ? {} : { line: { session: agent.id, turn: agent.turn } })
    return line ?? ''
  }
}
