// Drives the real bridge through dsh's hooks, in dsh's order, without dsh: for unit tests, fault runs and benchmarks.
import { apply } from '../src/index.js'

const OK = { isError: false, content: [{ type: 'text', text: 'ok' }] }

export class Harness {
  /** What the bridge wrote to stderr. */
  printed = []
  #listeners = new Map()
  #disposers = []

  /** `folder` holds `bridge.json` and `settings.json`, as `sidecar install` writes them. */
  constructor(folder, services = {}) {
    const ctx = {
      on: (event, listener) => this.#listeners.set(event, listener),
      get: (name) => services[name],
      inject: (names, setUp) => names.every((name) => name in services) && setUp({ ...ctx, ...services }),
      effect: (setUp) => this.#disposers.push(setUp()),
    }
    apply(ctx, { folder, print: (line) => this.printed.push(line) })
  }

  emit(event, ...args) {
    return this.#listeners.get(event)(...args)
  }

  agent(id, header = {}) {
    return new Agent(this, id, { cwd: '/workspace', ...header })
  }

  async close() {
    for (const dispose of this.#disposers) await dispose()
  }
}

class Agent {
  turn = 0
  inbox = { nextTurn: [], nextStep: [] }
  /** The notices that reached the session. */
  notices = []
  #calls = 0
  #step = 0
  #abort = new AbortController()

  constructor(harness, id, header) {
    this.harness = harness
    this.id = id
    this.session = { id, header, append: (_, message) => this.notices.push(message.content[0].text) }
  }

  followup(message) {
    this.inbox.nextTurn.push(message)
  }

  cancel() {
    this.#abort.abort()
  }

  event(type, data) {
    this.harness.emit('session/event', this.session, { type, data })
  }

  /** Starts a turn with a message of this kind. */
  begin(kind = 'user') {
    this.#abort = new AbortController()
    this.#step = 0
    this.event('turn/start', { turn: ++this.turn })
    this.event('user/message', { source: { kind } })
  }

  /**
   * One model step. Returns its finish reason, which holds `failure` if the bridge stopped the turn.
   * `usage` may be a function, which is awaited as the provider gets the request.
   */
  async step({ finish = 'tool-calls', text = '', usage = { inputTokens: 100, outputTokens: 20 } } = {}) {
    const { signal } = this.#abort
    const at = { agent: this, turn: this.turn, step: ++this.#step, signal }
    const { messages } = await this.harness.emit('agent/pre-step', at, async () => ({ kind: 'enter', messages: [{}] }))
    for (const message of messages.slice(1)) this.notices.push(message.content[0].text)
    async function* reply() {
      const counts = typeof usage === 'function' ? await usage() : usage
      yield { type: 'text-delta', text }
      yield { type: 'usage', usage: counts }
      yield { type: 'finish', reason: { kind: finish } }
    }
    const options = { sessionId: this.id, provider: 'deepseek-official', model: 'deepseek-v4-flash', signal }
    let reason
    for await (const chunk of this.harness.emit('llm/stream', options, reply)) reason = chunk.reason
    return reason
  }

  /** One tool call. Returns `{id, denial, ms}`: the reason if it was denied, and how long the question took. */
  async call(name, args, result = OK) {
    const exec = { callId: `call_${++this.#calls}`, name, arguments: args, agent: this, signal: this.#abort.signal }
    const began = performance.now()
    const { reason } = await this.harness.emit('tools/pre-execute', exec, () => ({ kind: 'allow' }))
    const ms = performance.now() - began
    const runs = !reason && !exec.signal.aborted
    const outcome = runs ? await this.harness.emit('tools/execute', exec, async () => result) : { isError: true }
    this.harness.emit('tools/result', exec, outcome)
    this.event('tool/result', { message: { toolCallId: exec.callId, isError: outcome.isError } })
    return { id: exec.callId, denial: reason, ms }
  }

  async end(reason = { kind: 'completed' }) {
    if (reason.kind === 'completed' || reason.kind === 'max-tokens') {
      await this.harness.emit('agent/turn-stopping', { agent: this, turn: this.turn, signal: this.#abort.signal })
    }
    this.event('turn/end', { turn: this.turn, reason })
  }

  dispose() {
    this.harness.emit('session/disposed', this.session)
  }
}
