// Answers the GUI's requests that need dsh's sessions: go on after a grant, and count a branch's copied events.
import { message } from './session.js'

/** The model reads it, and answers in its language. */
const GO_ON = {
  en: 'I have allowed more. Go on from where you stopped.',
  zh: '我已追加额度，请从中断处继续。',
}
const MAX_REMEMBERED = 256
const NO_AGENT = { agent: undefined, error: undefined }

/** @typedef {{session: string, decision?: number, held?: boolean, language?: string}} Press */

/** Answers the button "Allow more and go on". Presses for one decision, from any window, make one grant and one turn. */
export class GoOnButton {
  /** How far each decision's press has come. @type {Map<string, 'granted' | 'continued'>} */
  #progress = new Map()
  /** @type {Promise<unknown>} */
  #latest = Promise.resolve()

  /**
   * @param {import('./dsh.js').Context} ctx
   * @param {Pick<import('./index.js').Bridge, 'link' | 'sessions'>} bridge
   */
  constructor(ctx, bridge) {
    this.ctx = ctx
    this.bridge = bridge
  }

  /**
   * Grants a prompt more. A held step then goes on by itself. Otherwise, unless a cap still holds the prompt or the
   * session is at work, this starts another turn in it.
   * @param {Press} press
   * @returns {Promise<import('../web/answers.js').Results['go_on']>}
   */
  press(press) {
    const answer = this.#latest.then(() => this.#carryOut(press))
    this.#latest = answer.catch(() => {})
    return answer
  }

  /** @param {Press} press */
  async #carryOut({ session, decision, held, language }) {
    // First, so that nothing is granted to a session that cannot go on. dsh resolves no subagent, which may be held.
    const { agent, error } = held ? NO_AGENT : await this.ctx.get('sessionController').resolveAgent(session)
    if (error) throw error
    const key = `${session}/${decision}`
    const args = { session, own_prompt: true, repeated: this.#progress.has(key) }
    const { held_by: heldBy } = /** @type {{held_by: string[]}} */ (await this.bridge.link.query('allow', args))
    if (!args.repeated) this.#progress.set(key, 'granted')
    if (agent && !heldBy.length && this.#progress.get(key) === 'granted') {
      this.#progress.set(key, 'continued')
      // With the kind `user` it would begin a new prompt, and leave the grant behind.
      const goOn = message(language?.startsWith('zh') ? GO_ON.zh : GO_ON.en, { kind: 'cordis-host-runner' })
      if (!this.bridge.sessions.find(session)?.running) agent.followup(goOn)
    }
    const [oldest] = this.#progress.keys()
    if (this.#progress.size > MAX_REMEMBERED) this.#progress.delete(oldest)
    return { heldBy }
  }
}

/**
 * How many of a session's events were copied from the conversation that it branched off.
 * @param {import('./dsh.js').Context} ctx
 * @param {{session: string}} args
 * @param {AbortSignal} signal
 * @returns {Promise<import('../web/answers.js').Results['inherited']>}
 */
export async function inherited(ctx, { session }, signal) {
  const { inheritedEventCount } = await ctx.get('sessionController').inspect(session, signal)
  return { events: inheritedEventCount }
}
