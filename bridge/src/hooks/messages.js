// Adds messages to a session: notices before a step, and what sends a turn on after a cut-off or a failed check.

import { sleep } from '../bus/deadline.js'
import { message } from '../session.js'
import { checkWork } from './check.js'

/** @typedef {import('../dsh.js').Agent} Agent */
/** @typedef {import('../dsh.js').StepPlan} StepPlan */
/** @typedef {import('../session.js').Session} Session */
/** @typedef {{agent: Agent, turn: number, step: number, signal: AbortSignal}} Position */

/**
 * @param {import('../dsh.js').Context} ctx
 * @param {import('../index.js').Bridge} bridge
 */
export function deliverMessages(ctx, { link, sessions, warnings }) {
  ctx.on('agent/pre-step', async (/** @type {Position} */ at, /** @type {() => Promise<StepPlan>} */ next) => {
    const plan = await next()
    await link.started(at?.signal)
    return warnings.safely('agent/pre-step', () => withNotices(at, plan)) ?? plan
  })

  // dsh awaits this hook. A followup sent any later is lost under headless and the SDK.
  ctx.on('agent/turn-stopping', async (/** @type {Position} */ at) => {
    const session = warnings.safely('agent/turn-stopping', () => sessions.of(at.agent.session))
    if (!session) return
    try {
      if (session.reply?.finish === 'max-tokens') await answerCutOff(session, at)
      else if (session.reply) await checkWork(session, at)
      if (link.fault) warnings.unanswered(session, link.fault)
      // No step is left to carry these, and the SDK shows nothing but the session.
      for (const notice of session.takeNotices())
        at.agent.session.append('user/message', notice, { surfaceOp: 'append' })
    } catch (error) {
      warnings.failed('agent/turn-stopping', error)
    }
  })

  /**
   * @param {Position} at
   * @param {StepPlan} plan
   */
  function withNotices({ agent, turn, step }, plan) {
    const session = sessions.of(agent.session)
    if (Number.isInteger(turn) && (session.turn !== turn || !session.running)) {
      // In a later step, the bridge was loaded in mid-turn.
      if (step === 1) warnings.unexpected('a turn began without turn/start')
      session.startTurn(turn)
    }
    if (link.fault) warnings.unanswered(session, link.fault)
    // With no message and no tool results dsh skips the step, and a notice must not cause one.
    if (!plan.messages || !(plan.messages.length || session.reply?.finish === 'tool-calls')) return plan
    const notices = session.takeNotices()
    return notices.length ? { ...plan, messages: [...plan.messages, ...notices] } : plan
  }

  /**
   * @param {Session} session
   * @param {Position} at
   */
  async function answerCutOff(session, { agent, signal }) {
    const queued = () => agent.inbox.nextTurn.length + agent.inbox.nextStep.length > 0
    const question = { queued: queued(), digest: session.reply?.digest, in_call: session.reply?.inCall }
    session.reply = undefined
    const { verdict } = await session.ask('cutoff', question, signal)
    if (verdict?.command === 'stop') {
      session.notify(`${verdict.text}`)
      session.applied(verdict)
    }
    if (verdict?.command !== 'followup' || !verdict.text) return
    if (verdict.delay_ms && !queued()) {
      await sleep(verdict.delay_ms, signal, (end) => {
        session.wake = () => setImmediate(() => queued() && end())
      })
      session.wake = () => {}
    }
    if (signal.aborted) return session.applied(verdict, 'cancelled')
    if (queued()) return session.applied(verdict, 'queued')
    if (!session.settings.followups) return session.applied(verdict, 'disabled')
    if (!question.in_call) session.wholeReply?.continue()
    agent.followup(message(verdict.text, { kind: 'cordis-host-runner' }))
    session.applied(verdict)
  }
}
