// What the bridge keeps for one of dsh's sessions, and how that session's events reach the link.
import { randomUUID } from 'node:crypto'
import { stamp } from './bus/link.js'
import { ABILITIES, pickVerdict } from './commands.js'
import { shorten } from './digests.js'

const MAX_SESSIONS = 4096
const MAX_NOTICES = 8
const NO_KNOWN_VERDICT = 'the daemon gave no verdict that this bridge knows; run `sidecar install` and restart dsh'
/** The events that a turn's record cannot do without. */
const VITAL = new Set(['turn_start', 'turn_end', 'message', 'model_done'])

/** @typedef {import('./wire.js').Command} Command */
/** @typedef {{verdict?: Command, fault?: string}} VerdictOrFault `fault` says why there is no verdict. */

/** One of dsh's sessions: its running turn, its open calls, and the notices that wait for it. */
export class Session {
  turn = 0
  running = false
  /** Text for the model's next step. @type {{text: string, command?: Command}[]} */
  notices = []
  /** A stop that came as the answer to a tool's question, for the next step. @type {Command | undefined} */
  stop
  /** How the latest step's reply ended. @type {{finish: string, digest: number, inCall: boolean} | undefined} */
  reply
  /** The calls of the latest step, exempt ones aside. */
  step = { denied: 0, passed: 0 }
  /** Steps in a row in which every call was denied. */
  deniedSteps = 0
  /** Root calls, until dsh logs their results. @type {Map<string, import('./hooks/tools.js').Call>} */
  calls = new Map()
  /** Ends the wait before a followup. */
  wake = () => {}
  toldOutage = -1
  toldCause = ''
  toldFaults = 0
  #announced = false
  #lost = 0
  #gapTurn = -1
  #endReason = 'interrupted'

  /**
   * @param {import('./index.js').Bridge} bridge
   * @param {string} id
   * @param {import('./dsh.js').Session['header']} [header]
   */
  constructor(bridge, id, header) {
    this.bridge = bridge
    this.id = id
    this.header = header
  }

  /** @param {number} turn */
  startTurn(turn) {
    this.turn = turn
    this.running = true
    this.reply = undefined
    // The daemon may have pruned a session that was idle for long.
    this.#announced = false
    this.report('turn_start')
  }

  /** @param {string} reason */
  endTurn(reason) {
    this.report('turn_end', { reason })
    this.#endReason = reason
    this.running = false
    this.stop = undefined
    this.calls.clear()
    if (reason !== 'max-tokens') this.clearDenials()
  }

  /** Reports lost events without waiting for a next one, which may never come. */
  reportLost() {
    if (!this.#lost) return
    if (this.running) this.report('gap')
    else this.report('turn_end', { reason: this.#endReason })
  }

  clearDenials() {
    this.step = { denied: 0, passed: 0 }
    this.deniedSteps = 0
  }

  /**
   * @param {string} type
   * @param {object} [fields]
   */
  report(type, fields) {
    const event = this.#event(type, fields)
    if (event) this.bridge.link.report(event)
  }

  /**
   * Puts a question to the daemon. After a cancel there is neither a verdict nor a fault.
   * @param {string} type
   * @param {object} fields
   * @param {AbortSignal} [signal]
   * @returns {Promise<VerdictOrFault>}
   */
  async ask(type, fields, signal) {
    const { link } = this.bridge
    const event = this.#event(type, fields)
    const response = event ? await link.ask(event, signal) : link.fault || 'its buffer of events is full'
    if (response === undefined) return {}
    if (typeof response === 'string') return this.#unanswered(response)
    for (const command of response) if (command.command === 'notice') this.notify(`${command.text}`, command)
    const verdict = pickVerdict(response)
    return verdict ? { verdict } : this.#unanswered(NO_KNOWN_VERDICT)
  }

  /**
   * Tells the daemon what became of a command.
   * @param {Command} command
   * @param {string} [status]
   */
  applied({ command, decisions = [] }, status = 'applied') {
    this.report('applied', { command, decisions, status })
  }

  /**
   * Queues a notice for the model's next step. At the limit, the oldest is dropped.
   * @param {string} text
   * @param {Command} [command]
   */
  notify(text, command) {
    this.notices.push({ text, command })
    if (this.notices.length <= MAX_NOTICES) return
    const [oldest] = this.notices.splice(0, 1)
    if (oldest.command) this.applied(oldest.command, 'cancelled')
  }

  /** The waiting notices, as messages. @returns {import('./dsh.js').Message[]} */
  takeNotices() {
    this.bridge.warnings.catchUp(this)
    return this.notices.splice(0).map(({ text, command }) => {
      if (command) this.applied(command)
      return message(text, { kind: 'sidecar', form: 'notice', summary: shorten(text, 120) })
    })
  }

  /**
   * Warns that a question has no verdict, and marks the turn's record as incomplete.
   * @param {string} fault
   */
  #unanswered(fault) {
    this.bridge.warnings.unanswered(this, fault)
    if (this.#gapTurn !== this.turn) this.report('gap')
    this.#gapTurn = this.turn
    return { fault }
  }

  /**
   * A new event of this session, or nothing if the buffer is full. The next event that fits says how many were lost.
   * @param {string} type
   * @param {object} [fields]
   */
  #event(type, fields) {
    const { link } = this.bridge
    if (!link.hasRoom(VITAL.has(type))) {
      this.#lost += 1
      this.bridge.sessions.noteLoss(this)
      return undefined
    }
    if (!this.#announced && this.header) {
      const { cwd, origin, parentSession } = this.header
      link.report({
        ...stamp('session', this.id, this.turn),
        workspace: shorten(cwd, 4096),
        parent: origin === 'subagent' ? parentSession : undefined,
        platform: process.platform === 'win32' ? 'windows' : 'posix',
        harness: 'dsh',
        abilities: ABILITIES,
      })
      this.#announced = true
    }
    if (this.#lost) link.report({ ...stamp('gap', this.id, this.turn), lost: this.#lost })
    this.#lost = 0
    return Object.assign(stamp(type, this.id, this.turn), fields)
  }
}

/** The sessions of this dsh process, by id. At the limit, an idle one is forgotten first. */
export class Sessions {
  /** @type {Map<string, Session>} */
  #byId = new Map()
  /** Those that lost events to a full buffer. They may have been forgotten since. @type {Set<Session>} */
  #lossy = new Set()

  /** @param {import('./index.js').Bridge} bridge */
  constructor(bridge) {
    this.bridge = bridge
    bridge.link.onDrained = () => {
      for (const session of this.#lossy) {
        if (!bridge.link.hasRoom(false)) return
        this.#lossy.delete(session)
        session.reportLost()
      }
    }
  }

  /** @param {Session} session */
  noteLoss(session) {
    if (this.#lossy.size < MAX_SESSIONS) this.#lossy.add(session)
  }

  /** @param {{id: string, header?: import('./dsh.js').Session['header']}} session */
  of({ id, header }) {
    let session = this.#byId.get(id)
    if (!session) {
      if (typeof id !== 'string') throw new TypeError('a session has no id')
      if (this.#byId.size >= MAX_SESSIONS) this.#evict()
      session = new Session(this.bridge, id)
      this.#byId.set(id, session)
    }
    if (header && !session.header) {
      if (typeof header.cwd !== 'string') throw new TypeError('a session has no cwd')
      session.header = header
    }
    return session
  }

  /** @param {string} id */
  forget(id) {
    this.#byId.delete(id)
  }

  #evict() {
    for (const [id, session] of this.#byId) if (!session.running) return this.forget(id)
    const [oldest] = this.#byId.keys()
    this.forget(oldest)
  }
}

/**
 * A message for dsh's session. The source is never taken from the bus: a wrong one makes the stored session unloadable.
 * @param {string} text
 * @param {import('./dsh.js').Message['source']} source
 * @returns {import('./dsh.js').Message}
 */
export function message(text, source) {
  return { id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source }
}
