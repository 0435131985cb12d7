// Lets the person steer from inside dsh: asks them the daemon's questions, and runs `/sidecar` and the card's buttons.
import { request } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { CHOICES, said } from '../../sidecar/host/clients/js/asker.js'
import { describePrompt, runCommand } from '../../sidecar/host/clients/js/person.js'

const AGREE = 'Yes'

/** @typedef {import('./dsh.js').Context} Context */
/** @typedef {import('./index.js').Bridge} Bridge */

/**
 * @param {Context} ctx
 * @param {Bridge} bridge
 */
export function offerCommand(ctx, bridge) {
  const command = {
    name: 'sidecar',
    description: "Show this prompt's cost and changes, allow more, stop it, or undo it",
    input: { hint: 'status | allow | stop | diff | undo | redo' },
    /** @param {{agent: import('./dsh.js').Agent, rawInput: string}} typed */
    async handler({ agent, rawInput }) {
      const agree = async (/** @type {string} */ plan) => {
        const question = { question: 'Go ahead?', detail: `\`\`\`\`\n${plan.replaceAll('````', '')}\n\`\`\`\`` }
        return (await choose(ctx, agent, question, [AGREE, 'No']).catch(() => '')) === AGREE
      }
      const { text, failed } = await runTyped(bridge, agent.session, rawInput, agree)
      return { kind: failed ? 'error' : 'success', text }
    },
  }
  ctx.inject(['commands'], (scope) => {
    bridge.warnings.safely('commands.register', () => scope.get('commands').register(command))
  })
}

/**
 * Runs a command for the person. Only the GUI can send one.
 * @param {Bridge} bridge
 * @param {import('./dsh.js').Session} log
 * @param {string} line
 * @param {(plan: string) => Promise<boolean>} [agree] Without it, a plan is returned with the line that confirms it.
 */
export async function runTyped(bridge, log, line, agree) {
  const typed = { line, name: '/sidecar', session: log.id, cwd: log.header.cwd, by_person: true, can_confirm: true }
  const outcome = await runCommand(poster(bridge), typed, agree)
  if (outcome.for_model) bridge.sessions.of(log).notify(outcome.for_model)
  return outcome
}

/**
 * Puts a policy's question to the person. A subagent's goes to its root, since dsh lets no other agent ask.
 * @param {Context} ctx
 * @param {import('./session.js').Session} session
 * @param {string} question
 * @param {AbortSignal} [signal]
 * @returns {Promise<import('../../sidecar/host/clients/js/asker.js').Said>}
 */
export async function askPerson(ctx, session, question, signal) {
  const woken = new AbortController()
  const ended = AbortSignal.any([woken.signal, ...(signal ? [signal] : [])])
  session.release = () => woken.abort()
  try {
    const agent = ctx.get('agents').get(session.root)
    if (!agent || !ctx.get('connection')) return { answer: 'nobody' }
    const place = { session: session.root, cwd: agent.session.header.cwd }
    const changed = await describePrompt(poster(session.bridge), 'changed', place)
    const asked = { question: [changed, question].filter(Boolean).join(' ') }
    return said(await choose(ctx, agent, asked, Object.values(CHOICES), ended))
  } catch (error) {
    if (ended.aborted) return { answer: '' }
    return { answer: /** @type {{code?: string}} */ (error)?.code === 'ASK_CANCELLED' ? 'deny' : 'nobody' }
  }
}

/**
 * Returns the label that the person chose in dsh's own dialog, or what they typed.
 * @param {Context} ctx
 * @param {import('./dsh.js').Agent} agent
 * @param {{question: string, detail?: string}} question
 * @param {string[]} labels
 * @param {AbortSignal} [signal]
 * @returns {Promise<string>}
 */
async function choose(ctx, agent, question, labels, signal) {
  const questions = [{ id: 'sidecar', header: 'dsh-sidecar', options: labels.map((label) => ({ label })), ...question }]
  const [answer] = (await ctx.get('userQuestions').ask({ agent, questions, signal })).answers
  return answer?.custom || answer?.selected?.[0] || ''
}

/**
 * @param {Bridge} bridge
 * @returns {import('../../sidecar/host/clients/js/person.js').Post}
 */
function poster({ gatewaySocket: socketPath }) {
  return async (path, body, timeoutMs) => {
    try {
      if (!socketPath) return { fault: 'the bridge is out of date; run `sidecar install`' }
      const options = { socketPath, path: `/dsh${path}`, method: 'POST', signal: AbortSignal.timeout(timeoutMs) }
      /** @type {import('node:http').IncomingMessage} */
      const response = await new Promise((resolve, reject) => {
        request({ ...options, agent: false }, resolve)
          .on('error', reject)
          .end(JSON.stringify(body))
      })
      const text = await readText(response)
      return response.statusCode === 200
        ? JSON.parse(text)
        : { fault: `the gateway refused it (HTTP ${response.statusCode})` }
    } catch {
      return { fault: '`sidecar run` is not running on this machine' }
    }
  }
}
