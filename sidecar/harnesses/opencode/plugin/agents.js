// The sessions of one opencode process, and the ways to reach its person.
import { Agent } from './agent.js'
import { nodeHost } from './node_host.js'
import { pause } from './session.js'
import { Sessions } from './sessions.js'

/** Holds the root session's id in a shell. */
export const SESSION = 'SIDECAR_OPENCODE_SESSION'
const TOAST_MS = 15_000
const MAX_LINES = 8
/** How long an exit waits for a turn to be wound up. */
const WIND_UP_MS = 5000
const WORDS = process.argv.slice(2)
const HEADLESS = WORDS.includes('run')

/** @typedef {import('./agent.js').Instance} Instance */

/** @extends {Sessions<Agent>} */
export class Agents extends Sessions {
  /** An agent can run `opencode run`, call a server's API, or start a terminal from its shell. */
  byPerson = !process.env[SESSION] && !['run', 'serve', 'web', 'acp'].some((word) => WORDS.includes(word))
  /** What the person was told in this turn. A toast fades, so the lines also go in the session afterwards. @type {string[]} */
  told = []
  #bugs = 0

  /**
   * @param {Instance} instance The folder that was heard of last.
   * @param {string} folder
   * @param {string[]} abilities
   */
  constructor(instance, folder, abilities) {
    const latest = { instance }
    super(
      {
        ...nodeHost,
        root: async (session) => (session ? this.byId.get(session) : latest)?.instance.directory ?? '',
        isHeadless: async () => HEADLESS,
        askPerson: async () => ({ answer: 'nobody' }),
        show: async (text) => this.show(text),
        setStatus: (line) => line?.includes('held') && this.toast(this.told.slice(-2).join('\n')),
        abort: (turnId) => [...this.byId.values()].find((agent) => agent.turnId === turnId)?.abort(),
      },
      folder,
    )
    this.latest = latest
    this.abilities = abilities.filter((ability) => this.byPerson || ability !== 'command')
  }

  /**
   * @param {string} id
   * @param {Instance} instance
   */
  async agentOf(id, instance) {
    await this.ready
    if (!this.byId.has(id)) {
      const { data } = await instance.client.session.get({ path: { id } })
      this.add(new Agent(this, id, data?.parentID, instance))
    }
    this.latest.instance = instance
    return Object.assign(/** @type {Agent} */ (this.byId.get(id)), { instance })
  }

  /** @param {string} text */
  show(text) {
    if (HEADLESS) return void process.stderr.write(`${text}\n`)
    this.told = [...this.told, text].slice(-MAX_LINES)
    this.toast(this.told.slice(-2).join('\n'))
  }

  /** @param {string} message */
  toast(message, variant = 'warning', duration = TOAST_MS) {
    if (message) this.latest.instance.client.tui.showToast({ body: { message, variant, duration } }).catch(() => {})
  }

  /** @param {unknown} error */
  tellOfBug(error) {
    if (!this.#bugs++) this.show(`dsh-sidecar may not be guarding: its plugin has failed (${error}).`)
  }

  /** Ends a folder's turns, and corrects the exit status of a headless run. @param {Instance} instance */
  async dispose(instance) {
    const own = [...this.byId.values()].filter((agent) => agent.instance === instance)
    for (const agent of own) agent.interrupter.abort()
    await Promise.race([Promise.all(own.map((agent) => agent.settled)), pause(WIND_UP_MS)])
    const root = own.find((agent) => !agent.parent)
    if (HEADLESS && root?.stop) process.exitCode = 1
    else if (HEADLESS && root?.recovered) process.exitCode = 0
    await this.end(own)
  }
}
