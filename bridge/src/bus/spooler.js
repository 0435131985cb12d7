// Decides when a live bridge writes to its spool: while the daemon is away or behind. Otherwise its file is empty.
import { outline } from './entries.js'
import { Spool } from './spool.js'
import { fullness, MAX_BYTES, newFile } from './spool_folder.js'

/** The daemon is behind if an event waits from one check to the next. */
const BEHIND_MS = 200
const RETRY_MS = 5000
const TOUCH_MS = 60_000
const OUTLINE_SHARE = 1.25

/** @typedef {import('./outbox.js').Outbox} Outbox */

export class Spooler {
  /** Why the spool cannot be written. */
  fault = ''
  /** @type {(cause: string) => void} */
  onFault = () => {}
  #folder
  #retryAt = 0
  /** @type {NodeJS.Timeout | undefined} */
  #checkTimer
  /** @type {NodeJS.Timeout | undefined} */
  #touchTimer

  /**
   * @param {string} folder
   * @param {string} instance
   */
  constructor(folder, instance) {
    this.#folder = folder
    this.spool = new Spool(newFile(folder, instance), (cause) => this.#fail(cause))
  }

  /** Checks whether the daemon is behind, while anything is pending. Call it after each event. @param {Outbox} outbox */
  watch(outbox) {
    if (this.#checkTimer) return
    if (!this.#touchTimer) {
      this.#touchTimer = setInterval(() => this.spool.touch(), TOUCH_MS).unref()
      if (!this.spool.isOpen && fullness(this.#folder) < 1) this.spool.clear()
    }
    const earlier = new Set(outbox.pending())
    this.#checkTimer = setTimeout(() => {
      this.#checkTimer = undefined
      if (outbox.pending().some((entry) => earlier.has(entry))) this.begin(outbox)
      else if (this.spool.isOpen && outbox.hasKeptUp) this.spool.clear()
      if (this.spool.isOpen || !outbox.empty) this.watch(outbox)
    }, BEHIND_MS).unref()
  }

  /** @param {Outbox} outbox */
  begin(outbox) {
    const isCurrent = this.spool.isOpen && !this.spool.isLong
    if (!isCurrent && !outbox.empty && performance.now() >= this.#retryAt) this.#write(outbox)
  }

  /**
   * Hands what is left to a drainer. Returns why events are lost, if any are.
   * @param {Outbox} outbox
   * @param {boolean} heard Whether a daemon was there to hear the bridge go.
   */
  leave(outbox, heard) {
    clearTimeout(this.#checkTimer)
    clearInterval(this.#touchTimer)
    this.onFault = () => {}
    if (outbox.empty) {
      if (heard) this.spool.remove()
      else this.spool.release()
      return ''
    }
    if (!this.spool.isOpen) this.#write(outbox)
    if (this.fault && fullness(this.#folder) < OUTLINE_SHARE) {
      this.spool.rewrite({ ...outbox.backlog, queue: outline(outbox.backlog.queue) })
    }
    this.spool.release()
    return this.fault
  }

  /** @param {Outbox} outbox */
  #write(outbox) {
    this.fault = ''
    if (this.spool.isOpen || fullness(this.#folder) < 1) this.spool.rewrite(outbox.backlog)
    else this.#fail(`${this.#folder} has reached its limit of ${MAX_BYTES >> 20} MiB`)
  }

  /** @param {string} cause */
  #fail(cause) {
    this.fault = cause
    this.#retryAt = performance.now() + RETRY_MS
    this.onFault(cause)
  }
}
