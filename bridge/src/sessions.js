// The sessions that the bridge knows, in bounded memory.
import { Session } from './session.js'

const MAX_SESSIONS = 4096
const EXIT_WAIT_MS = 500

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

  /** @param {string} id */
  find(id) {
    return this.#byId.get(id)
  }

  /** @param {import('./dsh.js').Session | {id: string, header?: undefined}} log dsh's session, or its id alone. */
  of(log) {
    const { id, header } = log
    let session = this.#byId.get(id)
    if (!session) {
      if (typeof id !== 'string') throw new TypeError('a session has no id')
      if (this.#byId.size >= MAX_SESSIONS) this.#evict()
      session = new Session(this.bridge, id)
      this.#byId.set(id, session)
    }
    if (header && session.log !== log) {
      if (typeof header.cwd !== 'string') throw new TypeError('a session has no cwd')
      session.attach(/** @type {import('./dsh.js').Session} */ (log))
    }
    return session
  }

  /** Returns the ids of the sessions that have a step on hold, and those of their roots. */
  held() {
    return [...new Set([...this.#byId.values()].flatMap(({ held, id, root }) => (held ? [id, root] : [])))]
  }

  /** Waits, as dsh exits, for what background commands have changed. The recorder finishes without it too. */
  recorded() {
    const all = Promise.all([...this.#byId.values()].map((session) => session.checkpoints.settled))
    return Promise.race([all, new Promise((resolve) => setTimeout(resolve, EXIT_WAIT_MS).unref())])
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
