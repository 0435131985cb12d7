// Sends the daemon the spools of bridges that have ended, each on a connection of its own and under its writer's name.
import { Connection } from './connection.js'
import { Outbox } from './outbox.js'
import { Spool } from './spool.js'
import { claimNext, instanceOf } from './spool_folder.js'

/** After this long with no message from the daemon, the file is left for later. */
const SILENCE_MS = 10_000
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
  drainNext() {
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
    let sentGone = false
    const silence = setTimeout(() => leave(), SILENCE_MS).unref()
    const publish = (/** @type {string} */ payload) => connection.publish('events', payload)
    const outbox = new Outbox(publish, () => DEADLINE_MS, spool, backlog)
    const leave = () => {
      this.#leave = undefined
      clearTimeout(silence)
      outbox.stop()
      connection.drop()
      if (sentGone && outbox.empty) return spool.remove()
      if (!spool.isOpen) spool.rewrite(backlog)
      spool.release()
    }
    const goOn = () => {
      silence.refresh()
      if (!outbox.empty) return
      if (!sentGone) {
        // The bridge's own last will is lost if the daemon was away.
        sentGone = true
        return outbox.sendGone()
      }
      leave()
      this.drainNext()
    }
    const connection = new Connection(() => this.#files.login(), instanceOf(spool.file), {
      status: ({ up, window }) => {
        if (!up) return leave()
        outbox.window = window
        outbox.resend()
        goOn()
      },
      reply: (reply) => {
        const frame = outbox.inFlight(reply.seq)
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
