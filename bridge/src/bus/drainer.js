// Sends the daemon the spools of bridges that have ended, each on a connection of its own and under its writer's name.
import { Connection } from './connection.js'
import { Outbox } from './outbox.js'
import { Spool } from './spool.js'
import { claimNext, instanceOf } from './spool_folder.js'

/** After this long without a word from the daemon, the file is left for later. */
const PATIENCE_MS = 10_000
const DEADLINE_MS = 1000

export class Drainer {
  #files
  #stopped = false
  /** Ends the work on the file in hand. @type {(() => void) | undefined} */
  #leave

  /** @param {import('../files.js').Files} files */
  constructor(files) {
    this.#files = files
  }

  /** Drains the abandoned spools, oldest first. Call it when a daemon is there. */
  look() {
    const file = !this.#stopped && !this.#leave && claimNext(this.#files.spool)
    if (!file) return
    const spool = new Spool(file)
    try {
      this.#drain(spool, spool.read())
    } catch {
      spool.release()
    }
  }

  stop() {
    this.#stopped = true
    this.#leave?.()
  }

  /**
   * @param {Spool} spool
   * @param {import('./entries.js').Backlog} backlog
   */
  #drain(spool, backlog) {
    let saidGone = false
    const patience = setTimeout(() => leave(), PATIENCE_MS).unref()
    const publish = (/** @type {string} */ payload) => connection.publish('events', payload)
    const outbox = new Outbox(publish, () => DEADLINE_MS, spool, backlog)
    const leave = () => {
      this.#leave = undefined
      clearTimeout(patience)
      outbox.stop()
      connection.drop()
      if (saidGone && outbox.empty) return spool.remove()
      if (!spool.isOpen) spool.rewrite(backlog)
      spool.release()
    }
    const goOn = () => {
      patience.refresh()
      if (!outbox.empty) return
      // Its will is lost if the daemon was away. A daemon with no window may not answer, and gets this connection's.
      if (!saidGone && outbox.window > 1) outbox.sayGone()
      saidGone = true
      if (!outbox.empty) return
      leave()
      this.look()
    }
    const connection = new Connection(() => this.#files.login(), instanceOf(spool.file), {
      status: ({ up, window = 1 }) => {
        if (!up) return leave()
        outbox.window = window
        outbox.resend()
        goOn()
      },
      reply: (reply) => {
        const frame = outbox.underWay(reply.seq)
        if (!frame) return
        outbox.receive(frame, reply)
        goOn()
      },
      down: leave,
    })
    outbox.onResend = () => connection.ping()
    this.#leave = leave
    connection.open()
  }
}
