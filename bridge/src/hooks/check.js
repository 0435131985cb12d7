// Sends a turn back to work when the check of `sidecar exec --check` fails.
import { request } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { awaitCheck } from '../../../sidecar/host/clients/js/check.js'
import { message } from '../session.js'

/**
 * Waits for the job's check, if there is one, at the end of a turn whose reply was whole.
 * @param {import('../session.js').Session} session
 * @param {import('./messages.js').Position} at
 */
export async function checkWork(session, { agent, signal }) {
  const socket = process.env.SIDECAR_JOB_CHECK
  const goesOn = agent.inbox.nextTurn.length + agent.inbox.nextStep.length > 0
  if (!socket || session.parent || goesOn) return
  const text = await awaitCheck(post, socket, { session: session.id, pid: process.pid }, () => signal.aborted)
  if (text) agent.steer(message(text, { kind: 'sidecar', form: 'notice', summary: 'The check has not passed.' }))
}

/** @type {Parameters<typeof awaitCheck>[0]} */
const post = (socketPath, path, body, timeoutMs) =>
  new Promise((resolve, reject) => {
    const options = { socketPath, path, method: 'POST', agent: false, signal: AbortSignal.timeout(timeoutMs) }
    request(options, (response) => readText(response).then((text) => resolve({ text }), reject))
      .on('error', reject)
      .end(body)
  })
