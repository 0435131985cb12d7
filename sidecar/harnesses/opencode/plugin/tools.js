// Guards a tool call: asks before it, and reports its result. history.py describes a logged call in the same way.
import { Refusal } from './agent.js'
import { byteSize, describeCall, digest, wellFormed } from './digests.js'
import { echoes } from './echoes.js'
import { describePatch } from './patches.js'
import { mono } from './session.js'

const REFUSED = /^The user (rejected permission|has specified a rule|dismissed)/

/** @typedef {import('./agent.js').Agent} Agent */
/** @typedef {import('./agent.js').Untyped} Untyped */

/**
 * @param {Agent} agent
 * @param {{tool: string, callID: string}} use
 * @param {Untyped} args
 * @param {string[]} servers The names of the MCP servers. Their tools get the usual prefix, and so checkpoints.
 */
export async function beforeCall(agent, use, args, servers) {
  if (!agent.turnId) await agent.begin() // a command's subtask comes before any step
  if (agent.step) agent.step.firstCall ??= mono()
  const server = servers.map((name) => name.replace(/[^\w-]/g, '_')).find((name) => use.tool.startsWith(`${name}_`))
  const { tools } = agent.gateway.settings
  const known = Object.hasOwn(tools, use.tool)
  const tool = server && !known ? `mcp__${server}__${use.tool.slice(server.length + 1)}` : use.tool
  const fields = Object.hasOwn(tools, tool) ? tools[tool] : undefined
  const input = tool === 'apply_patch' ? { ...args, ...describePatch(`${args.patchText}`) } : (args ?? {})
  const question = { tool, ...describeCall(tool, input, fields), cwd: wellFormed(agent.instance.directory) }
  const call = { id: use.callID, started: 0, unchecked: false }
  const denial = await agent.askCall(call, question, input, agent.interrupter.signal)
  if (denial) throw new Refusal(denial)
  await agent.startCall(call)
}

/**
 * @param {Agent} agent
 * @param {{tool: string, callID: string, args: unknown}} use
 * @param {Untyped} result An MCP server's has `content` in place of `output`.
 */
export async function afterCall(agent, { tool, callID, args }, result) {
  const call = agent.calls.get(callID)
  if (!call) return
  const text = `${result?.output ?? JSON.stringify(result?.content ?? '')}`
  const exit = tool === 'bash' ? (result.metadata.exit ?? 128) : 0
  const echoed = Object.hasOwn(agent.gateway.settings.tools, tool) ? undefined : echoes(args, text)
  await agent.finishCall(call, { outcome: result ? 'ok' : 'error', ...describeText(text), exit, echoed })
  for (const notice of result ? agent.takeNotices() : []) {
    if (Array.isArray(result.content)) result.content.push({ type: 'text', text: notice })
    else result.metadata = { ...result.metadata, sidecar: `${result.metadata?.sidecar ?? ''}\n\n${notice}` }
  }
}

/**
 * Adds each notice to its result as the model is sent it. In the result itself, opencode would print it too.
 * @param {Untyped[]} messages Read anew for each request.
 */
export function addNotices(messages) {
  for (const { state } of messages.flatMap((message) => message.parts))
    if (state?.status === 'completed' && state.metadata?.sidecar) state.output += state.metadata.sidecar
}

/**
 * Reports a call that has failed, which no hook follows.
 * @param {Agent} agent
 * @param {{callID: string, state: {error: string}}} part
 */
export function failCall(agent, { callID, state: { error } }) {
  const call = agent.calls.get(callID)
  const outcome = REFUSED.test(error) || !call?.started ? 'refused' : 'error'
  if (call) void agent.queue(() => agent.finishCall(call, { outcome, ...describeText(error) }))
}

/** @param {string} text */
const describeText = (text) => ({ digest: digest(text), size: byteSize(text), empty: !text || text === '(no output)' })
