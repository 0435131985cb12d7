// One opencode session: its prompts, its model steps, and whether its turn ends when opencode would end it.
import { awaitCheck } from './check.js'
import { digest } from './digests.js'
import { codeOfStatus, describeFault } from './faults.js'
import { runCommand } from './person.js'
import { mono, Session } from './session.js'

/** `opencode run` puts quotes around a prompt with a space. */
const COMMAND = /^("?)\/sidecar(?:\s+([^\n]*))?\1$/
/** opencode retries an error whose text looks like a provider's fault, as some amounts do. So this has none. */
const STOPPED = 'Stopped by dsh-sidecar.'
const NEW_MESSAGE = 'The person has gone on by themselves.'
const OWN = { sidecar: true }
/** @type {Record<string, string | undefined>} */
const FINISHES = { length: 'max-tokens', 'tool-calls': 'tool-calls' }
/** @type {Record<string, string | undefined>} */
const CODES = { ContextOverflowError: 'CONTEXT_WINDOW_EXCEEDED', ProviderAuthError: 'AUTH' }
/** The tokens of opencode's own instructions, for a step and for a title. history.py has the first too. */
const [STEP_TOKENS, TITLE_TOKENS] = [10_000, 550]

/** @typedef {any} Untyped */
/** @typedef {{client: Untyped, directory: string}} Instance */
/** @typedef {{model: string, provider: string, purpose?: string}} Asked */

/** The one error that a hook may throw at opencode. */
export class Refusal extends Error {}

export class Agent extends Session {
  /** Settles when the events so far have been dealt with. @type {Promise<unknown>} */
  settled = Promise.resolve()
  interrupter = new AbortController()
  /** The request under way. @type {{asked: Asked, began: number, firstChunk?: number, firstCall?: number, chars: number, text: string} | undefined} */
  step
  /** opencode has yet to close the latest reply's message. */
  replying = false
  /** What failed the latest step. @type {Untyped} */
  error
  /** Its latest turn was completed, although opencode has seen it fail. */
  recovered = false
  /** The latest reply. @type {{finish: string, digest: number} | undefined} */
  #reply
  /** The latest message's agent and model, which ours repeat so that the session keeps them. @type {Untyped} */
  #choices = {}
  /** A message that no step has read yet. @type {{kind: string, chars: number} | undefined} */
  #message
  /** @type {import('./client.js').Fields} */
  #context = { input: STEP_TOKENS }
  #failingSince = 0
  #deciding = false
  /** The stop that the person has been told of. @type {import('./client.js').Command | undefined} */
  #shown

  /**
   * @param {import('./agents.js').Agents} agents
   * @param {string} id
   * @param {string | undefined} parent
   * @param {Instance} instance
   */
  constructor(agents, id, parent, instance) {
    super(agents.gateway, id, parent)
    this.agents = agents
    this.instance = instance
  }

  /** @type {Session['report']} */
  report(type, fields) {
    super.report(type, type === 'session' ? { ...fields, abilities: this.agents.abilities } : fields)
  }

  /** Does some work after all that is queued. @param {() => Promise<unknown>} work */
  queue(work) {
    this.settled = this.settled.then(work).catch((error) => this.agents.tellOfBug(error))
    return this.settled
  }

  /**
   * @param {Untyped} message
   * @param {Untyped[]} parts
   */
  async hearMessage({ agent, model, system, format }, parts) {
    if (parts.every((part) => part.metadata?.sidecar || part.ignored)) return
    const choices = { agent, model, variant: model.variant, system, format }
    const said = parts.filter((part) => !part.synthetic)
    const text = said.map((part) => part.text ?? '').join('')
    const command = !this.parent && COMMAND.exec(text.trim())
    if (command) return this.#runCommand(command[2] ?? '', choices)
    this.#choices = choices
    if (said.length) this.#message = { kind: this.parent ? 'task' : 'person', chars: text.length }
    if (this.#deciding) this.interrupter.abort(NEW_MESSAGE)
    await this.settled
  }

  /** Asks before a model request, and throws if it is not to be made. @param {Untyped} input */
  async beginStep({ agent, model }) {
    const chars = this.#message?.chars ?? 0
    await this.begin()
    const asked = { model: model.id, provider: model.providerID }
    if (agent === 'title') {
      const counts = { input: TITLE_TOKENS + Math.ceil(chars / 4), output: 10, estimated: true }
      return this.report('model_done', { ...asked, purpose: 'title', ...counts })
    }
    this.error = this.#reply = undefined
    this.replying = true
    const { signal } = this.interrupter
    const stop = await this.askStep(asked, signal)
    if (!stop) {
      const purpose = agent === 'compaction' ? agent : undefined
      this.step = { asked: { ...asked, purpose }, began: mono(), chars: 0, text: '' }
      return
    }
    if (!signal.aborted) await this.#takeStop(stop)
    if (!signal.aborted && !this.parent) await this.abort()
    throw new Refusal(STOPPED)
  }

  /** A fork replays its original's parts, but has no step under way. @param {Untyped} part */
  hearPart({ type, text, time, tokens, cost, reason }) {
    const { step } = this
    if (step && type === 'step-start') step.firstChunk = mono() - step.began
    if (step && type === 'text' && time?.end) step.text += text
    if (!step || type !== 'step-finish') return
    const { input, output, reasoning, cache } = tokens
    this.#reply = { finish: FINISHES[reason] ?? 'stop', digest: digest(step.text) }
    this.#context = { cache_read: input + cache.read + cache.write }
    this.#failingSince = 0
    const counts = { input, output: output + reasoning, cache_read: cache.read, cache_write: cache.write }
    this.#endStep(this.#reply.finish, { ...counts, stated_cost: Math.round(cost * 1e9) })
  }

  /** Reports a step that has no usage. If its reply had begun, it is billed, and estimated. @param {string} finish */
  breakOff(finish) {
    const billed = this.step?.firstChunk !== undefined
    const output = Math.ceil((this.step?.chars ?? 0) / 4)
    this.#endStep(finish, billed ? { ...this.#context, output, estimated: true } : {})
  }

  /**
   * Takes opencode's word that the turn is over. If it may go on, the status is changed to `busy` before opencode's
   * clients read it. So `opencode run` does not exit, and Escape in the terminal ends our wait.
   * @param {{type: string}} status
   */
  hearIdle(status) {
    if (this.#deciding) return this.interrupter.abort()
    const aborted = this.error?.name === 'MessageAbortedError' || !(this.error || this.#reply)
    const open = this.error || this.#reply?.finish === 'max-tokens' || process.env.SIDECAR_JOB_CHECK
    const mayGoOn = open && !aborted && !this.stop && !this.parent
    if (mayGoOn) status.type = 'busy'
    if (mayGoOn && this.replying) return // after an error it says so twice, and is done only the second time
    this.breakOff(aborted ? 'aborted' : 'error')
    if (!mayGoOn) this.interrupter.abort()
    this.#deciding = true
    void this.queue(async () => {
      const parts = mayGoOn && (await this.#partsToGoOn().catch((error) => this.agents.tellOfBug(error)))
      const goesOn = parts && !this.interrupter.signal.aborted && !this.stop
      this.#deciding = false
      if (goesOn && (await this.#goOn(parts))) return
      const { signal } = this.interrupter
      const followed = signal.reason === NEW_MESSAGE
      this.#end(aborted || (mayGoOn && signal.aborted && !followed))
      if (mayGoOn && !followed) await this.abort() // which makes an idle session say so
      if (!followed) await this.#sumUp()
    })
  }

  abort() {
    return this.instance.client.session.abort({ path: { id: this.id } })
  }

  /** Starts a turn unless one is running, and reports the message that it is about to read. */
  begin() {
    return this.queue(async () => {
      if (!this.turnId) {
        this.interrupter = new AbortController()
        await this.startTurn(`${this.id}/${Date.now()}`)
        void this.agents.listen()
      }
      if (this.#message) this.report('message', { kind: this.#message.kind })
      this.#message = undefined
    })
  }

  /**
   * @param {string} finish
   * @param {import('./client.js').Fields} counts
   */
  #endStep(finish, counts) {
    if (!this.step) return
    const { asked, began, firstChunk, firstCall, text } = this.step
    const ms = (firstCall ?? mono()) - began // usage comes after the step's tools
    const fields = { finish, ms, first_chunk_ms: firstChunk, text_chars: text.trim().length }
    this.step = undefined
    this.report('model_done', { ...asked, ...fields, ...counts })
  }

  /** Waits as the daemon or a job's check says, and returns the parts of the message that goes on, if any. */
  async #partsToGoOn() {
    const { signal } = this.interrupter
    const say = (/** @type {string} */ text) => [{ type: 'text', text, synthetic: true, metadata: OWN }]
    if (!this.error && this.#reply?.finish !== 'max-tokens') {
      const [socket, asker] = [`${process.env.SIDECAR_JOB_CHECK}`, { session: this.id, pid: this.gateway.pid }]
      const text = await awaitCheck(this.gateway.host.post, socket, asker, () => signal.aborted || Boolean(this.stop))
      return text ? say(text) : undefined
    }
    const fault = this.error && faultOf(this.error)
    this.failure = fault?.code ?? ''
    this.#failingSince ||= mono()
    const verdict = await (fault
      ? this.askRetry(fault, this.#failingSince, signal)
      : this.ask('cutoff', { digest: this.#reply?.digest }, signal))
    if (verdict?.command === 'stop' && !signal.aborted) await this.#takeStop(verdict)
    if (verdict?.command !== 'retry' && verdict?.command !== 'followup') return undefined
    if (fault) await this.gateway.host.show(`${verdict.text}`)
    await this.wait(verdict.delay_ms ?? 0, signal)
    const cancelled = signal.aborted || this.stop
    this.applied(verdict, cancelled ? 'cancelled' : 'applied')
    if (!fault && !cancelled) this.endTurn('max-tokens')
    return fault ? [] : say(`${verdict.text}`) // the model is not shown a message with no parts
  }

  /** @param {object[]} parts */
  async #goOn(parts) {
    const request = { path: { id: this.id }, body: { ...this.#choices, parts } }
    const { error } = await this.instance.client.session.promptAsync(request)
    this.recovered ||= Boolean(this.error)
    return !error
  }

  /** @param {boolean} aborted */
  #end(aborted) {
    const whole = this.#reply?.finish === 'max-tokens' ? 'max-tokens' : 'completed'
    const reason = this.stop ? 'stopped' : aborted ? 'aborted' : this.error ? 'error' : whole
    if (reason === 'error') this.failure = faultOf(this.error).code
    this.recovered &&= reason === 'completed'
    this.#failingSince = 0
    if (this.turnId) this.endTurn(reason)
  }

  /** Shows the line that sums up the turn, and leaves what the person was told in the session. */
  async #sumUp() {
    if (this.parent || (await this.gateway.host.isHeadless())) return
    const told = this.agents.told.splice(0).join('\n')
    if (told) await this.#note(told, this.#choices)
    const summing = this.gateway.send({ line: { session: this.id, turn: this.turn } })
    void summing.then(({ line }) => this.agents.toast(line ?? '', 'info', 5000))
  }

  /** @param {import('./client.js').Command} stop */
  async #takeStop(stop) {
    if (this.#shown === stop) return
    if (!this.stop) this.applied(stop)
    this.stop = this.#shown = stop
    await this.gateway.host.show(`${stop.text}`)
  }

  /** @param {import('./client.js').Command} stop */
  async cancel(stop) {
    this.#shown = stop
    if (this.#deciding) this.interrupter.abort()
    await super.cancel(stop)
  }

  /**
   * @param {string} line
   * @param {object} choices
   */
  async #runCommand(line, choices) {
    const { agents, gateway } = this
    const typed = { line, name: '/sidecar', session: this.id, cwd: this.instance.directory, by_person: agents.byPerson }
    const { text, for_model: forModel } = await runCommand(gateway.post, typed)
    if (await gateway.host.isHeadless()) agents.show(text)
    // A message in a running turn would cost one more step.
    else if (this.turnId) agents.toast(text, 'info')
    else await this.#note(text, choices, forModel)
    throw new Refusal('The prompt was a command of dsh-sidecar.')
  }

  /**
   * Adds a message that starts no turn, and whose text the model is not shown.
   * @param {string} text
   * @param {object} choices
   * @param {string} [forModel]
   */
  #note(text, choices, forModel) {
    const parts = [{ text, ignored: true }, ...(forModel ? [{ text: forModel, synthetic: true }] : [])]
    const body = { ...choices, noReply: true, parts: parts.map((part) => ({ type: 'text', metadata: OWN, ...part })) }
    return this.instance.client.session.prompt({ path: { id: this.id }, body })
  }
}

/** Returns the fields of a `model_error`. @param {Untyped} error */
function faultOf({
  name,
  data: { statusCode = 0, message = '', responseBody = '', responseHeaders = {}, isRetryable },
}) {
  const code = CODES[name] ?? (statusCode ? codeOfStatus(statusCode) : isRetryable ? 'TRANSPORT' : 'UNKNOWN')
  const seconds = Math.min(2 ** 30, Math.max(0, Number(responseHeaders['retry-after']) || 0))
  return describeFault(code, statusCode, `${message} ${responseBody}`, Math.ceil(seconds * 1000))
}
