// One of Claude Code's loops, the main one or a subagent's, which is a session to the daemon.
import { DESK } from './desk.js'
import { wellFormed } from './digests.js'

const STRONGEST_FIRST = ['stop', 'deny', 'hold', 'retry', 'followup', 'allow']
const MAX_NOTICES = 8
const NAP_MS = 500

/** @typedef {import('./mod.js').Command} Command */
/** @typedef {import('./mod.js').Fields} Fields */
/** @typedef {{id: string, started: number, unchecked: boolean}} Call `started` is 0 until the tool runs. */

export class Agent {
  turn = 0
  /** Claude Code's id of the running turn, or empty. */
  turnId = ''
  model = ''
  /** What ends the turn at its next step. @type {Command | undefined} */
  stop
  /** The latest reply. @type {{finish: string, digest: number, in_call: boolean} | undefined} */
  reply
  /** The code of the error that failed the latest step. */
  failure = ''
  /** Settles when a reply that has text is over, and has been reported. @type {Promise<unknown> | undefined} */
  speaking
  /** @type {Map<string, Call>} */
  calls = new Map()
  /** The calls of the latest step, and the steps in a row whose calls `on_failure` all denied. */
  denials = { denied: 0, passed: 0, steps: 0 }
  /** The commands that a stop found running, which Claude Code has only moved to the background. @type {string[]} */
  strayTasks = []
  /** A permission prompt may be open. */
  asking = false
  /** Rises with each `wake` order. */
  wakes = 0
  /** Text for the model, which goes with the next tool result. @type {Command[]} */
  #notices = []
  #gapTurn = 0
  #heldFor = ''

  /**
   * @param {import('./gateway.js').Gateway} gateway
   * @param {string} id
   * @param {string} [parent]
   */
  constructor(gateway, id, parent) {
    this.gateway = gateway
    this.id = id
    this.parent = parent
  }

  /** @param {string} turnId */
  async startTurn(turnId) {
    const { host, job } = this.gateway
    // The count is in a file, so that a resumed session goes on from it.
    const file = `${DESK}/sessions/${encodeURIComponent(this.id)}`
    this.turn = (this.turn || Number(await host.read(file).catch(() => '')) || 0) + 1
    await host.write(file, `${this.turn}`).catch(() => {})
    this.turnId = turnId
    this.stop = this.reply = undefined
    this.failure = this.#heldFor = ''
    this.denials = { denied: 0, passed: 0, steps: 0 }
    this.report('session', { workspace: wellFormed(await host.root()), parent: this.parent, job })
    this.report('turn_start')
  }

  /** After Escape, an open call never reports its end. @param {string} reason */
  endTurn(reason) {
    for (const call of this.calls.values()) this.closeCall(call, { outcome: call.started ? 'error' : 'refused' })
    this.report('turn_end', { reason, failure: reason === 'error' ? this.failure : '' })
    this.turnId = ''
  }

  /**
   * @param {Call} call
   * @param {Fields} fields
   */
  closeCall({ id, started, unchecked }, fields) {
    const ms = started && Math.max(0, mono() - started)
    if (this.calls.delete(id)) this.report('tool_done', { call: id, started, ms, unchecked, ...fields })
  }

  /**
   * @param {string} type
   * @param {Fields} [fields]
   */
  report(type, fields) {
    this.gateway.report(this.#event(type, fields))
  }

  /** @param {Command} command */
  applied({ command, decisions = [] }, status = 'applied') {
    if (decisions.length) this.report('applied', { command, decisions, status })
  }

  /**
   * The verdict on a question, after any hold. Undefined if there is no answer.
   * @param {string} type
   * @param {Fields} fields
   * @param {AbortSignal} signal
   * @returns {Promise<Command | undefined>}
   */
  async ask(type, fields, signal) {
    /** @type {Command | undefined} */
    let hold
    while (!this.stop && !signal.aborted) {
      const wakes = this.wakes
      const { fault, commands = [] } = await this.gateway.send({ question: this.#event(type, { id: 0, ...fields }) })
      for (const command of commands) if (command.command === 'notice') await this.#notify(command)
      const [verdict] = STRONGEST_FIRST.flatMap((kind) => commands.filter(({ command }) => command === kind))
      if (verdict && verdict.command !== 'hold') {
        this.#heldFor = ''
        return verdict
      }
      if (!verdict && !hold) return this.#unanswered(fault ?? 'the daemon gave no verdict that this mod knows')
      if (verdict && !this.#heldFor) {
        this.#heldFor = `${verdict.text}`
        await this.gateway.show(this.#heldFor)
        this.applied(verdict)
      }
      hold = verdict ?? hold
      await this.wait(hold?.delay_ms || NAP_MS, signal, wakes)
    }
    return this.stop ?? { command: 'stop', text: 'Interrupted.' }
  }

  /**
   * Waits, unless the turn is stopped or woken. A timer would use up the ten seconds that a hook is allowed.
   * @param {number} ms
   * @param {AbortSignal} signal
   */
  async wait(ms, signal, wakes = this.wakes) {
    const until = Date.now() + ms
    while (Date.now() < until && !signal.aborted && !this.stop && wakes === this.wakes)
      await this.gateway.host.run(['sleep', `${Math.max(0, Math.min(NAP_MS, until - Date.now())) / 1000}`])
  }

  takeNotices() {
    return this.#notices.splice(0).map((notice) => {
      this.applied(notice)
      return `${notice.text}`
    })
  }

  /** @param {Command} notice */
  async #notify(notice) {
    if (notice.show) await this.gateway.show(`${notice.text}`)
    if (this.#notices.push(notice) > MAX_NOTICES) this.applied(this.#notices.splice(0, 1)[0], 'cancelled')
  }

  /** @param {string} fault */
  async #unanswered(fault) {
    const text = await this.gateway.warn(fault)
    if (this.#gapTurn === this.turn) return undefined
    this.#gapTurn = this.turn
    this.report('gap')
    await this.#notify({ command: 'notice', text })
    return undefined
  }

  /**
   * @param {string} type
   * @param {Fields} [fields]
   */
  #event(type, fields) {
    return { type, session: this.id, turn: this.turn, at: Date.now(), mono: mono(), ...fields }
  }
}

const ORIGIN = Date.now() - performance.now()

/** A monotonic clock that began at the wall clock's time, so that a session resumed elsewhere can go on from it. */
export const mono = () => Math.round(ORIGIN + performance.now())
