// The plugin's hooks. `sidecar install` copies the client, from `host/clients`, beside these files.
import { Refusal } from './agent.js'
import { Agents, SESSION } from './agents.js'
import { addNotices, afterCall, beforeCall, failCall } from './tools.js'

const COMMAND = { template: '/sidecar $ARGUMENTS', description: 'status | allow | stop | diff | undo | redo' }

/** @typedef {import('./agent.js').Untyped} Untyped */

/** opencode loads the plugin once for each folder, but the daemon's orders are for the process. @type {Agents | undefined} */
let shared

/**
 * @param {import('./agent.js').Instance} instance
 * @param {string} folder The hook folder.
 * @param {string[]} abilities Those of the traits.
 */
export function hooks(instance, folder, abilities) {
  shared ??= new Agents(instance, folder, abilities)
  const agents = shared
  /** @type {string[]} */
  let servers = []
  const agentOf = (/** @type {Untyped} */ { sessionID }) => agents.agentOf(sessionID, instance)
  /** @type {Record<string, (input: Untyped, output: Untyped) => Promise<unknown>>} */
  const all = {
    config: async (config) => {
      config.command = { sidecar: COMMAND, ...config.command }
      servers = Object.keys(config.mcp ?? {})
    },
    'chat.message': async (input, output) => (await agentOf(input)).hearMessage(output.message, output.parts),
    'chat.params': async (input) => (await agentOf(input)).beginStep(input),
    'tool.execute.before': async (input, { args }) => beforeCall(await agentOf(input), input, args, servers),
    'tool.execute.after': async (input, result) => afterCall(await agentOf(input), input, result),
    'experimental.chat.messages.transform': async (_, { messages }) => addNotices(messages),
    'shell.env': async ({ sessionID }, { env }) => {
      if (sessionID) env[SESSION] = agents.byId.get(sessionID)?.root ?? sessionID
    },
    event: async ({ event }) => hear(agents, event),
    dispose: () => agents.dispose(instance),
  }
  // opencode takes whatever a hook throws for a denial or a stop.
  const passOn = (/** @type {unknown} */ error) => {
    if (error instanceof Refusal) throw error
    agents.tellOfBug(error)
  }
  return Object.fromEntries(
    Object.entries(all).map(([name, hook]) => [
      name,
      (/** @type {Untyped} */ input, /** @type {Untyped} */ output) => hook(input, output).catch(passOn),
    ]),
  )
}

/**
 * Takes an event of a running turn. opencode does not wait for it.
 * @param {Agents} agents
 * @param {Untyped} event
 */
function hear(agents, { type, properties }) {
  const agent = agents.byId.get(properties?.sessionID)
  if (!agent?.turnId) return
  const { part, info, status } = properties
  if (type === 'message.part.updated' && part.state?.status === 'error') failCall(agent, part)
  else if (type === 'message.part.updated') agent.hearPart(part)
  else if (type === 'message.part.delta' && agent.step) agent.step.chars += properties.delta.length
  else if (type === 'message.updated' && info.role === 'assistant' && info.time.completed) agent.replying = false
  else if (type === 'session.error') agent.error = properties.error
  else if (type === 'session.compacted') agent.report('compaction')
  else if (type === 'permission.asked') agent.report('approval', { waiting: true })
  else if (type === 'permission.replied') agent.report('approval', { waiting: false })
  else if (type === 'session.status' && status.type === 'idle') agent.hearIdle(status)
  else if (type === 'session.status' && status.type === 'retry') {
    agent.breakOff('error')
    agent.report('model_retry')
  }
}
