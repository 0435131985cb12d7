// Waits and retries a failed model request once dsh's own retries are spent, if the daemon says so.
import { randomUUID } from 'node:crypto'
import { describeFault } from '../../../sidecar/host/clients/js/faults.js'
import { sleep } from '../bus/deadline.js'
import { now } from '../bus/link.js'
import { shorten } from '../digests.js'
import { STOP_CODE } from './model.js'
import { count } from './usage.js'

const RETRY = { kind: 'retry' }
const NAP_MS = 5000

/** @typedef {import('../dsh.js').FailedRequest} FailedRequest */
/** @typedef {import('../session.js').Session} Session */
/** @typedef {{since: number, waits: number, retryId: string, provider: string}} Outage One step's run of failures. */

/**
 * @param {import('../dsh.js').Context} ctx
 * @param {import('../index.js').Bridge} bridge
 */
export function resumeTurns(ctx, { sessions, warnings }) {
  ctx.on(
    'agent/request-error',
    async (/** @type {FailedRequest} */ request, /** @type {() => Promise<unknown>} */ next) => {
      // A provider with `retryPolicy: {mode: always}` would try a stop again for ever.
      if (request?.failure?.code === STOP_CODE) return undefined
      const action = await next()
      if (action || request?.signal?.aborted) return action
      try {
        return await resume(sessions.of(request.agent.session), request)
      } catch (error) {
        warnings.failed('agent/request-error', error)
      }
    },
    { prepend: true },
  )
}

/**
 * @param {Session} session
 * @param {FailedRequest} request
 */
async function resume(session, request) {
  const { failure, provider, signal } = request
  if (session.outage?.provider !== provider)
    session.outage = { since: now(), waits: 0, retryId: randomUUID(), provider }
  const outage = session.outage
  const [status, after] = [count(failure.status), count(failure.providerRetryAfterMs)]
  const error = describeFault(shorten(failure.code ?? ''), status, `${failure.message ?? ''}`, after)
  const answer = await session.ask('model_error', error, signal)
  const verdict = answer.fault ? withoutDaemon(session.settings.resume, error, outage) : answer.verdict
  if (verdict?.command === 'stop') {
    // This hook cannot give a reason. The next attempt ends with it, before it reaches the provider.
    session.stop = verdict
    session.failure = error.code
    session.applied(verdict)
    return RETRY
  }
  if (verdict?.command !== 'retry') {
    if (!signal.aborted) session.failure = error.code // dsh's own code goes by the status alone
    return undefined
  }
  await waitInView(session, request, outage, verdict)
  session.applied(verdict, signal.aborted ? 'cancelled' : 'applied')
  return signal.aborted ? undefined : RETRY
}

/**
 * Waits, and logs the wait as dsh logs its own, which its chat shows with a countdown. dsh does not load a session
 * unless the retries under one key have one id and are numbered from 1.
 * @param {Session} session
 * @param {FailedRequest} request
 * @param {Outage} outage
 * @param {import('../commands.js').Verdict} verdict
 */
async function waitInView(session, { agent, turn, step, provider, failure, signal }, outage, verdict) {
  const { text = '', delay_ms: delayMs = 0 } = verdict
  const retry = { retryId: outage.retryId, turn, step, retry: ++outage.waits }
  if (outage.waits === 1) session.show(text)
  else session.print(text)
  const policy = { mode: 'always', policyKey: `dsh-sidecar ${outage.retryId}` }
  agent.session.append('llm/retry', { ...retry, ...policy, provider, delayMs, failure })
  // A timer stands still while the machine sleeps, and the wall clock can be put back.
  const [due, steadyDue] = [Date.now() + delayMs, now() + delayMs]
  const left = () => Math.min(due - Date.now(), steadyDue - now())
  while (left() > 0 && !signal.aborted) await sleep(Math.min(NAP_MS, left()), signal)
  if (!signal.aborted) agent.session.append('llm/retry-started', retry)
}

/**
 * The verdict while the daemon gives none: even waits, for as long as its last settings allow.
 * @param {import('../wire.js').Settings['resume']} settings
 * @param {{code: string, status: number, retry_after_ms: number}} error
 * @param {Outage} outage
 * @returns {import('../commands.js').Verdict | undefined}
 */
function withoutDaemon(settings, { code, status, retry_after_ms }, outage) {
  if (!settings || settings.never.includes(code)) return undefined
  const passes = settings.codes.includes(code) || status === 408 || status === 429 || status >= 500
  const left = settings.give_up_after_ms - (now() - outage.since)
  if (!passes || left <= retry_after_ms) return undefined
  const wait = Math.min(Math.max(settings.wait_ms, retry_after_ms), left)
  const text = `dsh-sidecar: the provider failed (${code}). Trying again in ${Math.ceil(wait / 1000)} s.`
  return { command: 'retry', text, delay_ms: wait }
}
