// Sends dsh's events and questions to the daemon, and tracks whether the daemon answers.
import { randomBytes } from 'node:crypto'
import { Connection } from './connection.js'
import { deadline, unlessCancelled } from './deadline.js'
import { Drainer } from './drainer.js'
import { entryOf } from './entries.js'
import { MAX_EVENT_BYTES, Outbox } from './outbox.js'
import { Queries } from './queries.js'
import { SettingsCache } from './settings.js'
import { Spooler } from './spooler.js'

/** The cause for a question that waited behind what an outage left. It is part of that outage. */
export const CATCHING_UP = 'the daemon is still catching up on this session'
const EXIT_WAIT_MS = 700
const MAX_LANES = 8192
const NO_DAEMON = 'the daemon is not running'
const TOO_LONG = 'a call held more than 4 MiB of paths or shell text'

/** @typedef {import('../wire.js').Command} Command */
/** @typedef {import('../wire.js').Event} Event */
/** @typedef {Command[] | string | undefined} CommandsOrFault A string says why there are none. Nothing after a cancel. */
/** @typedef {import('./entries.js').Entry} Entry */

/** The link to the daemon, which all sessions share. */
export class Link {
  /** Why questions get no answer. While it is set, nothing waits. */
  fault = ''
  /** Rises each time that the daemon has come back and caught up. */
  outage = 0
  /** @type {import('../wire.js').Status} */
  status = { up: false }
  /** Called when the daemon answers again. */
  onRecovery = () => {}
  /** Called when events were given up, with the cause. @type {(cause: string) => void} */
  onLoss = () => {}
  /** Called when the spool cannot be written. @type {(cause: string) => void} */
  onSpoolFault = () => {}
  /** Called when there is room for any gaps: the daemon has acknowledged every event, or dsh is exiting. */
  onDrained = () => {}
  /** Called with a command that answers no question. @type {(order: any) => void} */
  onOrder = () => {}
  #stopFlushing = () => {}
  #files
  #settings
  #connection
  #outbox
  #queries
  #spooler
  #drainer
  #id = 0
  #replies = 0
  #closing = false
  #closed = false
  /** The questions that dsh is waiting for. @type {Set<Entry>} */
  #open = new Set()
  /** Each subagent's root. @type {Map<string, string>} */
  #lanes = new Map()
  /** What was pending when the daemon came back, until all of it has been acknowledged. @type {Set<Entry> | undefined} */
  #behind
  /** Until the first message from the daemon, or the first missed deadline. @type {{at: number, cause: string} | null} */
  #start = { at: performance.now(), cause: '' }
  /** @type {Set<() => void>} */
  #waitingForStart = new Set()

  /** @param {import('../files.js').Files} files */
  constructor(files) {
    this.#files = files
    this.#settings = new SettingsCache(files)
    files.tellJob('loaded')
    const instance = randomBytes(9).toString('hex')
    this.#drainer = new Drainer(files)
    this.#spooler = new Spooler(files.spool, instance)
    this.#spooler.onFault = (cause) => this.onSpoolFault(cause)
    this.#outbox = new Outbox(
      (payload) => this.#connection.publish('events', payload),
      () => this.settings.deadline_ms,
      this.#spooler.spool,
    )
    this.#outbox.onLoss = (cause) => this.#tellLoss(cause)
    this.#outbox.onResend = () => this.#connection.ping()
    this.#queries = new Queries((payload) => this.#connection.publish('query', payload))
    this.#connection = new Connection(() => files.login(), instance, {
      status: (status) => this.#onStatus(status),
      reply: (reply) => {
        if ('seq' in reply) this.#receive(reply)
        else if ('order' in reply) this.onOrder(reply)
        else this.#queries.receive(reply)
      },
      down: (cause, final) => this.#onDown(cause, final),
    })
    this.#connection.open()
  }

  /** The settings for a project with none of its own. */
  get settings() {
    return this.#settings.of()
  }

  /** @param {string} [project] */
  settingsFor(project) {
    return this.#settings.of(project)
  }

  /** @param {boolean} essential */
  hasRoom(essential) {
    if (this.#closing || this.#outbox.hasRoom(essential)) return true
    this.#tellLoss('the buffer of events is full')
    return false
  }

  /** @param {Event} event */
  report(event) {
    const { session, parent } = event
    if (typeof parent === 'string') {
      this.#lanes.delete(session)
      this.#lanes.set(session, this.#lanes.get(parent) ?? parent)
      if (this.#lanes.size > MAX_LANES) this.#lanes.delete([...this.#lanes.keys()][0])
    }
    const entry = entryOf(event, this.#lanes.get(session) ?? session)
    if (this.#closed) return entry
    this.#outbox.push(entry)
    if (this.fault && !this.#spooler.spool.isOpen) this.#spooler.begin(this.#outbox)
    this.#spooler.watch(this.#outbox)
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
    event.id = ++this.#id
    const tooLong = isTooLong(event)
    const entry = this.report(tooLong ? { ...event, text: {} } : event)
    const response = (tooLong ? TOO_LONG : this.fault) || (await this.#await(entry, signal, project, since))
    if (typeof response === 'string') this.#files.tellJob(`unanswered: ${response}`)
    const verdict = Array.isArray(response) && response.find(({ command }) => command !== 'notice')
    if (project && verdict && verdict.command !== 'inspect') this.#settings.note(project, verdict.settings)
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
   * Waits for the daemon's first message, for at most one deadline. After a refused connection, that runs from start-up.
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

  /** Sends what it can before dsh exits, also to a daemon that has only just come back. The rest stays in the spool. */
  async close() {
    this.#closing = true
    this.#drainer.stop()
    this.onDrained()
    if (!this.#outbox.empty && (this.#connection.retryNow() || !this.fault)) {
      this.#outbox.flushSoon()
      await unlessCancelled(undefined, (settle) => {
        this.#stopFlushing = settle
        return deadline(Math.min(this.settings.deadline_ms, EXIT_WAIT_MS), settle)
      })
    }
    const heard = !this.fault
    this.#fail('dsh is shutting down')
    this.#outbox.stop()
    await this.#connection.close()
    this.#closed = true
    const cause = this.#spooler.leave(this.#outbox, heard)
    if (cause) this.#tellLoss(cause)
  }

  /**
   * @param {Entry} entry
   * @param {AbortSignal} [signal]
   * @param {string} [project]
   * @param {number} [since]
   * @returns {Promise<CommandsOrFault>}
   */
  #await(entry, signal, project, since) {
    const [limit, replies] = [this.settingsFor(project).deadline_ms, this.#replies]
    this.#outbox.flushSoon()
    return unlessCancelled(signal, (settle) => {
      const cancelTimer = deadline(Math.max(0, since === undefined ? limit : since + limit - now()), () => {
        if (this.#behind && this.#replies > replies) settle(CATCHING_UP)
        // The daemon had only what was left of the time, so it may well be there.
        else if (since !== undefined) settle(`it took more than ${limit} ms`)
        else this.#giveUp(limit)
      })
      entry.settle = settle
      this.#open.add(entry)
      return () => {
        cancelTimer()
        entry.settle = undefined
        this.#open.delete(entry)
      }
    })
  }

  /** @param {import('../wire.js').Status} status */
  #onStatus(status) {
    if (typeof status?.up !== 'boolean') return
    this.status = status
    if (!status.up) return this.#onDown(NO_DAEMON, false)
    this.#settings.update(status)
    this.#recover()
    this.#outbox.resend()
    this.#drainer.drainNext()
  }

  /** @param {import('../wire.js').Reply} reply */
  #receive(reply) {
    const frame = this.#outbox.inFlight(reply.seq)
    if (!frame) return
    if (reply.error) this.#fail(`${reply.error}`)
    this.#outbox.receive(frame, reply)
    if (reply.error || reply.early) return
    this.#replies += 1
    this.#recover()
    if (this.#outbox.empty) this.onDrained()
    if (this.#outbox.empty) this.#stopFlushing()
  }

  /** @param {string} cause */
  #tellLoss(cause) {
    this.#files.tellJob(`lost: ${cause}`)
    this.onLoss(cause)
  }

  /**
   * @param {string} cause
   * @param {boolean} final
   */
  #onDown(cause, final) {
    this.#stopFlushing()
    if (this.#start && !final) this.#start.cause = cause
    else this.#fail(cause)
  }

  #giveUp(waited = this.settings.deadline_ms) {
    this.#fail(this.#start?.cause || `the daemon did not answer within ${waited} ms`)
  }

  /** @param {string} cause */
  #fail(cause) {
    this.fault = cause
    // Events that are not yet in a frame can still give way to a question.
    this.#outbox.window = 1
    this.#stopFlushing()
    this.#endStart()
    for (const entry of this.#open) entry.settle?.(cause)
    this.#queries.failAll(cause)
    if (!this.#closing) this.#spooler.begin(this.#outbox)
  }

  #recover() {
    this.#endStart()
    this.#outbox.window = Math.max(1, Number(this.status.window) || 1)
    if (this.fault) {
      this.fault = ''
      this.#behind = new Set(this.#outbox.pending())
      this.#outbox.flush()
    }
    if (!this.#behind || this.#outbox.pending().some((entry) => this.#behind?.has(entry))) return
    this.#behind = undefined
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

/** @param {Event} event */
function isTooLong(event) {
  // JSON spends at most six bytes on a character.
  const long = Object.values(event.text ?? {}).some((text) => text.length > MAX_EVENT_BYTES / 64)
  return long && Buffer.byteLength(JSON.stringify(event)) > MAX_EVENT_BYTES
}
