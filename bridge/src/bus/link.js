// The bridge's side of the protocol: events, questions with a deadline, and whether the daemon is there.
import { Connection } from './connection.js'
import { deadline, unlessCancelled } from './deadline.js'
import { MAX_EVENT_BYTES, Outbox } from './outbox.js'
import { Queries } from './queries.js'
import { SettingsKeeper } from './settings.js'

const EXIT_WAIT_MS = 700
const NO_DAEMON = 'the daemon is not running'
const BROKER_LIMIT = 'the broker drops long messages; raise its limit to 4 MiB'

/** @typedef {import('../wire.js').Command} Command */
/** @typedef {import('../wire.js').Event} Event */
/** @typedef {Command[] | string | undefined} CommandsOrFault A string says why there are none. Nothing after a cancel. */
/** @typedef {{id?: number, cancelled?: boolean}} Asked What a question adds to its entry. */
/** @typedef {import('./outbox.js').Entry & Asked & {session: string, turn: number, type: string}} Entry */

/** The link to the daemon, which all sessions share. */
export class Link {
  /** Why questions get no answer. While it is set, nothing waits. */
  fault = ''
  /** Rises each time that the daemon comes back. */
  outage = 0
  /** @type {import('../wire.js').Status} */
  status = { up: false }
  /** Called when the daemon answers again. */
  onRecovery = () => {}
  /** Called when events were given up, with the cause. @type {(cause: string) => void} */
  onLoss = () => {}
  /** Called when the daemon has acknowledged every event. */
  onDrained = () => {}
  /** Called with a command that answers no question. @type {(order: any) => void} */
  onOrder = () => {}
  #stopFlushing = () => {}
  #files
  #keeper
  #connection
  #outbox
  #queries
  #id = 0
  /** @type {Map<number, (response: CommandsOrFault) => void>} */
  #open = new Map()
  /** Until the first word from the daemon, or the first missed deadline. @type {{at: number, cause: string} | null} */
  #start = { at: performance.now(), cause: '' }
  /** @type {Set<() => void>} */
  #waitingForStart = new Set()

  /** @param {import('../files.js').Files} files */
  constructor(files) {
    this.#files = files
    this.#keeper = new SettingsKeeper(files)
    files.tellJob('loaded')
    this.#outbox = new Outbox(
      (payload) => this.#connection.publish('events', payload),
      () => this.settings.deadline_ms,
    )
    this.#outbox.onEmpty = () => {
      this.onDrained()
      if (this.#outbox.empty) this.#stopFlushing()
    }
    // A daemon that shuts out a flood hears only the bridges that it knows, and this makes it known.
    this.#outbox.onResend = () => this.#connection.publish('query', '{"id":0,"query":"ping"}')
    this.#queries = new Queries((payload) => this.#connection.publish('query', payload))
    this.#connection = new Connection(() => files.login(), {
      status: (status) => this.#hear(status),
      reply: (reply) => {
        if ('seq' in reply) this.#receive(reply)
        else if ('order' in reply) this.onOrder(reply)
        else this.#queries.receive(reply)
      },
      down: (cause, final) => this.#lose(cause, final),
    })
    this.#connection.open()
  }

  /** The settings for a project with none of its own. */
  get settings() {
    return this.#keeper.of()
  }

  /** @param {string} [project] */
  settingsFor(project) {
    return this.#keeper.of(project)
  }

  /** @param {boolean} vital */
  hasRoom(vital) {
    return this.#outbox.hasRoom(vital)
  }

  /** @param {Event} event */
  report(event) {
    const entry = entryOf(event)
    this.#outbox.push(entry)
    return entry
  }

  /**
   * Sends a question, and waits for its commands until the deadline or a cancel.
   * @param {Event} event
   * @param {AbortSignal} [signal]
   * @param {{project?: string, since?: number}} [about] `since` is the `now()` of an earlier question whose deadline goes on.
   * @returns {Promise<CommandsOrFault>}
   */
  async ask(event, signal, { project, since } = {}) {
    const id = ++this.#id
    event.id = id
    const tooLong = isTooLong(event)
    const entry = this.report(tooLong ? { ...event, text: {} } : event)
    entry.id = id
    /** @type {CommandsOrFault} */
    let response = tooLong ? 'a call held more than 4 MiB of paths or shell text' : this.fault
    if (!response) {
      this.#outbox.hurry()
      response = await unlessCancelled(signal, (settle) => {
        this.#open.set(id, settle)
        const used = since === undefined ? 0 : now() - since
        const expire = () => (used ? settle('its deadline passed') : this.#giveUp())
        return deadline(Math.max(0, this.settingsFor(project).deadline_ms - used), expire)
      })
      this.#open.delete(id)
    }
    if (typeof response === 'string') this.#files.tellJob(`unanswered: ${response}`)
    const verdict = Array.isArray(response) && response.find(({ command }) => command !== 'notice')
    if (project && verdict && verdict.command !== 'inspect') this.#keeper.note(project, verdict.settings)
    entry.expired = !Array.isArray(response)
    entry.cancelled = response === undefined
    return response
  }

  /**
   * @param {string} query
   * @param {object} args
   * @param {AbortSignal} [signal]
   */
  async query(query, args, signal) {
    await this.started(signal)
    if (this.fault) throw new Error(this.fault)
    return this.#queries.ask(query, args, signal)
  }

  /**
   * Waits for the daemon's first word, for at most one deadline. After a refused connection, that runs from start-up.
   * @param {AbortSignal} [signal]
   */
  async started(signal) {
    if (!this.#start) return
    const used = this.#start.cause ? performance.now() - this.#start.at : 0
    await unlessCancelled(signal, (settle) => {
      this.#waitingForStart.add(settle)
      return deadline(Math.max(0, this.settings.deadline_ms - used), () => this.#giveUp())
    })
  }

  /** Flushes what it can before dsh exits. A daemon that has only just come back gets its events too. */
  async close() {
    if (!this.#outbox.empty && (this.#connection.retryNow() || !this.fault)) {
      this.#outbox.hurry()
      await unlessCancelled(undefined, (settle) => {
        this.#stopFlushing = settle
        return deadline(Math.min(this.settings.deadline_ms, EXIT_WAIT_MS), settle)
      })
    }
    this.#fail('dsh is shutting down')
    this.#outbox.stop()
    await this.#connection.close()
  }

  /** @param {import('../wire.js').Status} status */
  #hear(status) {
    if (typeof status?.up !== 'boolean') return
    this.status = status
    if (!status.up) return this.#lose(NO_DAEMON, false)
    this.#keeper.hear(status)
    this.#recover()
    this.#outbox.send()
  }

  /** @param {import('../wire.js').Reply} reply */
  #receive({ seq, commands = [], refused, withdrawn, error }) {
    const frame = /** @type {Entry[] | undefined} */ (this.#outbox.underWay(seq))
    if (!frame) return
    if (error) {
      this.#outbox.arrived()
      return this.#fail(`${error}`)
    }
    this.#recover()
    if (withdrawn) this.#takeBack()
    else this.#answer(frame, commands, refused)
    this.#outbox.acknowledge()
  }

  /**
   * @param {Entry[]} frame
   * @param {Command[]} commands
   * @param {string} [refused]
   */
  #answer(frame, commands, refused) {
    const byQuestion = new Map(frame.map(({ id }) => [id, /** @type {Command[]} */ ([])]))
    for (const command of commands) byQuestion.get(command.question)?.push(command)
    for (const entry of frame) {
      if (entry.id === undefined) continue
      const own = byQuestion.get(entry.id) ?? []
      const settle = this.#open.get(entry.id)
      if (settle) settle(own.length ? own : `the daemon refused a question: ${refused ?? 'its log has the cause'}`)
      else for (const command of own) this.#reportUnused(entry, command)
    }
    if (refused) this.#reportLost(frame, `the daemon refused them: ${refused}`)
  }

  #takeBack() {
    const entry = /** @type {Entry | undefined} */ (this.#outbox.takeBack())
    if (!entry) return
    const bare = JSON.stringify({ ...JSON.parse(entry.json), text: undefined, sizes: undefined })
    // Without its text a call still counts in the ledger, but it cannot be judged.
    if (bare.length < entry.json.length) this.#outbox.pushFront([{ ...entry, json: bare, expired: true }])
    this.#open.get(entry.id ?? 0)?.(BROKER_LIMIT)
    this.#reportLost([entry], BROKER_LIMIT)
  }

  /**
   * @param {Entry} entry
   * @param {Command} command
   */
  #reportUnused({ session, turn, cancelled }, { command, decisions }) {
    const status = cancelled ? 'cancelled' : 'late'
    if (decisions) this.report({ ...stamp('applied', session, turn), command, decisions, status })
  }

  /**
   * Reports a gap for each session that lost events. Gaps go first: behind the end of their turn they mark nothing.
   * @param {Entry[]} frame
   * @param {string} cause
   */
  #reportLost(frame, cause) {
    const lost = frame.filter(({ type }) => type !== 'gap')
    for (const [session, { turn }] of new Map(lost.map((entry) => [entry.session, entry]))) {
      const count = lost.filter((entry) => entry.session === session).length
      this.#outbox.pushFront([entryOf({ ...stamp('gap', session, turn), lost: count })])
    }
    this.onLoss(cause)
  }

  /**
   * @param {string} cause
   * @param {boolean} final
   */
  #lose(cause, final) {
    this.#stopFlushing()
    if (this.#start && !final) this.#start.cause = cause
    else this.#fail(cause)
  }

  #giveUp() {
    this.#fail(this.#start?.cause || `the daemon did not answer within ${this.settings.deadline_ms} ms`)
  }

  /** @param {string} cause */
  #fail(cause) {
    this.fault = cause
    this.#stopFlushing()
    this.#endStart()
    for (const settle of this.#open.values()) settle(cause)
    this.#open.clear()
    this.#queries.failAll(cause)
  }

  #recover() {
    this.#endStart()
    if (!this.fault) return
    this.fault = ''
    this.outage += 1
    this.onRecovery()
  }

  #endStart() {
    this.#start = null
    for (const settle of this.#waitingForStart) settle()
    this.#waitingForStart.clear()
  }
}

/**
 * The fields that every event has.
 * @param {string} type
 * @param {string} session
 * @param {number} turn
 * @returns {Event}
 */
export function stamp(type, session, turn) {
  return { type, session, turn, at: Date.now(), mono: now() }
}

/** The monotonic clock, in whole milliseconds. */
export function now() {
  return Math.round(performance.now())
}

/**
 * @param {Event} event
 * @returns {Entry}
 */
function entryOf(event) {
  return { json: JSON.stringify(event), expired: false, session: event.session, turn: event.turn, type: event.type }
}

/** @param {Event} event */
function isTooLong(event) {
  // JSON spends at most six bytes on a character.
  const long = Object.values(event.text ?? {}).some((text) => text.length > MAX_EVENT_BYTES / 64)
  return long && Buffer.byteLength(JSON.stringify(event)) > MAX_EVENT_BYTES
}
