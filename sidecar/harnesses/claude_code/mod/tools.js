// Guards a tool call: asks before it, and reports its result.
import { byteSize, describeCall, digest, wellFormed } from './digests.js'
import { echoes } from './echoes.js'
import { pause } from './session.js'

/** Tools start while the reply still streams. A call waits this long at most for the text before it to count. */
const REPLY_END_MS = 1000

/**
 * @param {import('./mod.js').Host} host
 * @param {import('./turns.js').Agent} agent
 * @param {import('./mod.js').Untyped} event
 * @param {import('./mod.js').Untyped} next
 */
export async function guardCall(host, agent, event, next) {
  const { gateway } = agent
  const { tool, tool_use_id: id, agentId, requestMeta: _, ...input } = event
  if (tool === 'TaskStop' && agent.strayTasks.includes(input.task_id)) return next(event) // the mod's own call
  const fields = Object.hasOwn(gateway.settings.tools, tool) ? gateway.settings.tools[tool] : undefined
  if (agent.speaking) await Promise.race([agent.speaking, pause(REPLY_END_MS)])
  const own = fields && agentId ? (await host.agents()).find((each) => each.id === agentId) : undefined
  const cwd = fields && wellFormed(own?.cwd ?? (await host.cwd()))
  const question = { tool, ...describeCall(tool, input, fields), cwd, can_background: !!fields?.background }
  const call = { id, started: 0, unchecked: false }
  const deny = await agent.askCall(call, question, input, next.signal)
  if (deny) return { deny }
  let result
  try {
    result = await next(event)
  } finally {
    const echoed = fields ? undefined : echoes(input, `${result?.text ?? ''}`)
    await agent.finishCall(call, { ...describeResult(tool, result, call.started > 0), echoed })
  }
  if (agent.stop && result.result?.backgroundedByTurnAbort) agent.strayTasks.push(result.result.backgroundTaskId)
  const notices = result.deny === undefined ? agent.takeNotices() : []
  return notices.length ? { ...result, context: [...(result.context ?? []), ...notices] } : result
}

/**
 * @param {string} tool
 * @param {import('./mod.js').Untyped} result
 * @param {boolean} ran It passed Claude Code's checks and permissions.
 */
function describeResult(tool, result, ran) {
  const text = `${result?.text ?? result?.deny ?? ''}`
  const exit = tool === 'Bash' && result?.isError ? /^Exit code (\d{1,9})\s*/.exec(text) : null
  let outcome = 'ok'
  if (!exit && (!result || result.isError || result.deny !== undefined))
    outcome = ran || text.startsWith('<tool_use_error>') ? 'error' : 'refused'
  const streams = result?.result
  return {
    outcome,
    digest: digest(text),
    size: byteSize(text),
    exit: Number(exit?.[1] ?? 0),
    empty: exit ? exit[0] === text : !text || (streams?.stdout === '' && !streams.stderr && !streams.backgroundTaskId),
    promoted: Boolean(streams?.timedOutAfterMs),
  }
}
