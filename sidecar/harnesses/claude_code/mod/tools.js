// A tool call: the question before it, and the report after it.
import { describeCall, describeResult, wellFormed } from './digests.js'
import { pause } from './steps.js'

/** Tools start while the reply still streams. A call waits this long at most for the text before it to count. */
const REPLY_END_MS = 1000

/**
 * @param {import('./agent.js').Agent} agent
 * @param {import('./mod.js').Untyped} event
 * @param {import('./mod.js').Untyped} next
 */
export async function guardCall(agent, event, next) {
  const { gateway } = agent
  const { tool, tool_use_id: id, agentId, requestMeta: _, ...input } = event
  if (tool === 'TaskStop' && agent.strayTasks.includes(input.task_id)) return next(event) // the mod's own call
  const fields = Object.hasOwn(gateway.settings.tools, tool) ? gateway.settings.tools[tool] : undefined
  if (agent.speaking) await Promise.race([agent.speaking, pause(REPLY_END_MS)])
  const own = fields && agentId ? (await gateway.host.agents()).find((each) => each.id === agentId) : undefined
  const cwd = fields && wellFormed(own?.cwd ?? (await gateway.host.cwd()))
  const question = { call: id, tool, ...describeCall(tool, input, fields), cwd, can_background: !!fields?.background }
  const call = { id, started: 0, unchecked: false }
  agent.calls.set(id, call)
  const verdict = await agent.ask('tool_call', question, next.signal)
  call.unchecked = !verdict
  const reason = reasonToDeny(agent, tool, verdict)
  if (reason) {
    agent.closeCall(call, { outcome: 'denied' })
    return { deny: [reason, ...agent.takeNotices()].join('\n\n') }
  }
  let result
  try {
    result = await next(event)
  } finally {
    agent.closeCall(call, describeResult(tool, result, call.started > 0))
  }
  if (agent.stop && result.result?.backgroundedByTurnAbort) agent.strayTasks.push(result.result.backgroundTaskId)
  const notices = result.deny === undefined ? agent.takeNotices() : []
  return notices.length ? { ...result, context: [...(result.context ?? []), ...notices] } : result
}

/**
 * @param {import('./agent.js').Agent} agent
 * @param {string} tool
 * @param {import('./mod.js').Command} [verdict]
 */
function reasonToDeny(agent, tool, verdict) {
  const { settings, fault } = agent.gateway
  if (verdict?.command === 'deny' || verdict?.command === 'stop') {
    if (verdict !== agent.stop) agent.applied(verdict)
    if (verdict.command === 'stop') agent.stop = verdict
    return verdict.text || 'Denied by dsh-sidecar.'
  }
  if (settings.exempt.includes(tool)) return ''
  const denied = !verdict && settings.on_failure === 'deny'
  agent.denials[denied ? 'denied' : 'passed'] += 1
  if (!denied) return ''
  return `dsh-sidecar could not check this call (${fault}), and on_failure is deny. This call did not run. Tell the person, and wait.`
}
