// Warnings that the bridge is not guarding. Each fault is told once on stderr, once in each session, and on the card.
import { CATCHING_UP } from './bus/link.js'

const MAX_FAULTS = 16

export class Warnings {
  /** Faults other than an outage, for the card. They last until dsh restarts. @type {string[]} */
  faults = []
  #toldOutage = -1
  #toldCause = ''

  /**
   * @param {import('./bus/link.js').Link} link
   * @param {(line: string) => void} print
   */
  constructor(link, print) {
    this.link = link
    this.print = print
    link.onRecovery = () => {
      if (this.#toldOutage === link.outage - 1) print('dsh-sidecar: the daemon answers again.')
    }
    link.onLoss = (cause) => this.#tell(`dsh-sidecar lost events: ${cause}.`)
    link.onSpoolFault = (cause) =>
      this.#tell(`dsh-sidecar cannot spool: ${cause}. What the daemon has not heard when dsh exits will be lost.`)
  }

  /**
   * Warns that a question had no answer, or is bound to have none.
   * @param {import('./session.js').Session} session
   * @param {string} cause
   */
  unanswered(session, cause) {
    const { fault, outage } = this.link
    const settings = this.link.settingsFor(session.project)
    const effect = settings.on_failure === 'deny' ? 'Tool calls are denied' : 'Tool calls run unchecked'
    if (cause !== fault && cause !== CATCHING_UP) return this.#missed(session, cause)
    const text = `dsh-sidecar is not guarding: ${cause}. ${effect} until it is back. \`sidecar doctor\` shows what to do.`
    if (this.#toldOutage !== outage) this.print(text)
    if (session.toldOutage !== outage) session.notify(text)
    this.#toldOutage = session.toldOutage = outage
  }

  /**
   * Warns that dsh did something that this bridge was not written for.
   * @param {string} what
   */
  unexpected(what) {
    const remedy = 'Guards may miss calls. Check for a newer dsh-sidecar.'
    this.#tell(`dsh-sidecar does not understand this dsh: ${what}. ${remedy}`)
  }

  /**
   * Runs a part of a hook. An exception would fail dsh's call, or kill dsh, so it becomes a warning.
   * @template T
   * @param {string} hook
   * @param {() => T} work
   * @returns {T | undefined}
   */
  safely(hook, work) {
    try {
      return work()
    } catch (error) {
      this.failed(hook, error)
    }
  }

  /**
   * @param {string} hook
   * @param {unknown} error
   */
  failed(hook, error) {
    this.unexpected(`${hook} failed (${error instanceof Error ? error.message : error})`)
  }

  /** Gives a session the faults that it has not been told. @param {import('./session.js').Session} session */
  catchUp(session) {
    for (const text of this.faults.slice(session.toldFaults)) session.notify(text)
    session.toldFaults = this.faults.length
  }

  /**
   * Warns of one question that went unanswered while the daemon is there. Other sessions are not told.
   * @param {import('./session.js').Session} session
   * @param {string} cause
   */
  #missed(session, cause) {
    const text = `dsh-sidecar could not check a call: ${cause}.`
    if (this.#toldCause !== cause) this.print(text)
    if (session.toldCause !== cause) session.notify(text)
    this.#toldCause = session.toldCause = cause
  }

  /** @param {string} text */
  #tell(text) {
    if (this.faults.includes(text) || this.faults.length >= MAX_FAULTS) return
    this.faults.push(text)
    this.print(text)
  }
}
