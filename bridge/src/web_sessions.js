// Answers the GUI's requests that need dsh's sessions: go on after a grant, and count a branch's copied events.
import { message } from './session.js'

/** The model reads it, and answers in its language. */
const GO_ON = {
  en: 'I have allowed more. Go on from where you stopped.',
  zh: '我已追加额度，请从中断处继续。',
}

/**
 * Grants a prompt more. If it has ended and no cap still holds it, starts another turn in it.
 * @param {import('./dsh.js').Context} ctx
 * @param {import('./bus/link.js').Link} link
 * @param {{session: string, language?: string}} args
 * @returns {Promise<import('../web/answers.js').Results['go_on']>}
 */
export async function goOn(ctx, link, { session, language }) {
  // First, so that nothing is granted to a session that cannot go on.
  const { agent, error } = await ctx.get('sessionController').resolveAgent(session)
  if (error) throw error
  const granted = /** @type {{held_by: string[], running: boolean}} */ (await link.query('allow', { session }))
  if (!granted.held_by.length && !granted.running) {
    // With the kind `user` it would begin a new prompt, and leave the grant behind.
    agent.followup(message(language?.startsWith('zh') ? GO_ON.zh : GO_ON.en, { kind: 'cordis-host-runner' }))
  }
  return { heldBy: granted.held_by }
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
