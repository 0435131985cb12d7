// The mod's hooks. Claude Code reads from this file's source which of its calls the mod makes, so all of them are here.
// `sidecar install` copies the client, from `host/clients/js`, beside these files.
import { answerCommand, askPerson, COMMAND, PLUGIN } from './command.js'
import { HOOK_FOLDER } from './hook_folder.js'
import { mono } from './session.js'
import { guardStep } from './steps.js'
import { guardCall } from './tools.js'
import { Turns } from './turns.js'
import { describeUsage } from './usage.js'

/**
 * Claude Code gives a mod no stderr, but Linux does, unless it is a socket. Text appended to a file that is also its
 * stdout would tear its output. A line that cannot go there is left for `untold.sh`, which prints it at the end.
 */
const TO_STDERR = `cd /proc/$PPID/fd && ! { [ -f 2 ] && [ 2 -ef 1 ]; } && printf '%s\\n' "$1" >> 2 ||
  printf '%s\\n' "$1" >> "$2/sessions/untold-$PPID"`

/** @type {Turns | undefined} */
let shared

/**
 * @param {import('./mod.js').Untyped} $
 * @returns {Turns}
 */
function turns($) {
  shared ??= new Turns({
    choose: (question, options) => $.ui.ask(question, { options, header: PLUGIN }),
    askPerson: (question) => askPerson(turns($).host, question),
    setStatus: (text) => $.ui.status(text),
    post: (socketPath, path, body, timeoutMs) =>
      $.http.fetch(`http://gateway${path}`, { method: 'POST', socketPath, body, timeoutMs }),
    read: (path) => $.fs.read(path),
    write: (path, text) => $.fs.write(path, text),
    rename: (from, to) => $.fs.rename(from, to),
    list: (path) => $.fs.list(path),
    run: (argv, stdin) => $.process.run(argv, { stdin }),
    sleep: (ms) => $.process.run(['sleep', `${ms / 1000}`]), // a timer would use up a hook's ten seconds
    // After Escape, Claude Code fails a hook's requests, renames and programs, and those of the timers that it set.
    isInterrupted: () =>
      $.process.run(['true']).then(
        () => false,
        (/** @type {unknown} */ error) => /\baborted$/.test(`${error}`),
      ),
    show: async (text) => {
      $.ui.log(text.replace(/^dsh-sidecar(:| is)? /, '')) // Claude Code puts the mod's name first
      if (!(await $.session.surfaces()).length)
        await $.process.run(['sh', '-c', TO_STDERR, 'sh', text, HOOK_FOLDER]).catch(() => {})
    },
    abort: (turnId) => $.turn.abort({ turnId }),
    stopTask: (id) => $.tool.call({ tool: 'TaskStop', task_id: id }),
    submit: (text) => $.prompt.submit({ text }),
    sessionId: () => $.session.id(),
    root: () => $.session.root(),
    isHeadless: async () => !(await $.session.surfaces()).length,
    exists: (path) => $.fs.exists(path),
    cost: async () => (await $.session.usage()).cost,
    rateLimits: async () => (await $.session.usage()).rateLimits ?? [],
    baseUrl: () => $.env.get('ANTHROPIC_BASE_URL'),
    cwd: () => $.session.cwd(),
    home: () => $.env.get('CLAUDE_CONFIG_DIR'),
    checkSocket: () => $.env.get('SIDECAR_JOB_CHECK'),
    agents: () => $.agent.list(),
    job: () => Promise.all([$.env.get('SIDECAR_JOB'), $.env.get('SIDECAR_JOB_REPORT')]),
  })
  return shared
}

/** @param {import('./mod.js').On} on */
export function register(on) {
  on('session.start', async ($, event, next) => {
    turns($)
    await $.command.register(COMMAND)
    return next(event)
  })

  on('command.run', { command: 'sidecar' }, ($, event) => answerCommand(turns($), event))

  on('prompt.submit', ($, event, next) => turns($).submit(event, next))

  on('turn.start', async ($, event, next) => {
    if (!turns($).isClosingTurn(event)) await turns($).inHook(() => turns($).runningAgent(event))
    return next(event)
  })

  on('turn.step', async function* ($, event, next) {
    if (turns($).isClosingTurn(event)) return yield* next(event)
    const leave = turns($).enterHook()
    try {
      return yield* guardStep(turns($), await turns($).runningAgent(event), event, next)
    } finally {
      await leave()
    }
  })

  on(
    'http.fetch',
    { url: /\/v1\/messages(\?|$)|\/invoke(-with-response-stream)?$|[rR]awPredict$/ },
    async ($, event, next) => {
      if (next.origin.plugin !== 'engine') return next(event)
      const agentId = event.init?.headers?.['x-claude-code-agent-id']
      const deny = !agentId && turns($).stopText()
      if (deny) return { deny }
      const response = await next(event)
      turns($).hearResponse(agentId, response.value)
      return response
    },
  )

  // Every turn begins with a `user_prompt`, from which the mod learns that records reach it.
  on('telemetry.log', { to: 'collector', event: /^(api_request|api_error|user_prompt)$/ }, ($, event, next) => {
    turns($).hear(event.event, event.attributes)
    return next(event)
  })

  on('classic.UserPromptSubmit', ($, event, next) => {
    turns($).transcript = event.transcript_path
    return next(event)
  })

  on('classic.Stop', async ($, event, next) =>
    turns($).inHook(async () => turns($).stopping(event, await next(event), next.signal)),
  )

  on('tool.call', async ($, event, next) => {
    if (event.tool === 'AskUserQuestion' && next.origin.plugin === PLUGIN) return next(event)
    return turns($).inHook(async () => guardCall(turns($).host, await turns($).runningAgent(event), event, next))
  })

  on('classic.PermissionRequest', async ($, event, next) => {
    if (event.tool_input?.questions?.[0]?.header === PLUGIN) return next(event) // the daemon knows of its own question
    const agent = await turns($).agentOf({ agentId: event.agent_id })
    if (agent.turnId) agent.report('approval', { waiting: true })
    agent.asking = true
    return next(event)
  })

  on('tool.run', async ($, event, next) => {
    const agent = await turns($).agentOf(event)
    const call = agent.calls.get(event.tool_use_id)
    if (call) await agent.startCall(call)
    if (call && agent.asking) agent.report('approval', { waiting: false })
    agent.asking = false
    return next(event)
  })

  on('session.compact', async ($, event, next) => {
    const agent = await turns($).agentOf(event)
    const skip = event.trigger !== 'manual' && agent.turnId && (await turns($).stopBefore(agent, next.signal))
    if (skip) return { skip }
    const idle = !agent.turnId && event.trigger !== 'precompute' // as for /compact, which gets a turn of its own
    if (idle) await turns($).startTurn(agent, 'compaction')
    const began = mono()
    try {
      const result = await next(event)
      if (result.usage && !turns($).requests.recorded) {
        const model = agent.model || (await $.session.model())
        await turns($).charge(agent, {
          model,
          purpose: 'compaction',
          ms: mono() - began,
          ...describeUsage(result.usage),
        })
      }
      if (result.messages && event.trigger !== 'precompute') agent.report('compaction')
      return result
    } finally {
      if (idle) agent.endTurn('completed')
      await turns($).gateway.flush()
    }
  })

  on('turn.complete', async ($, event, next) => {
    const line = await turns($).complete(event, next.signal)
    const result = await next(event)
    if (!line) return result
    return { ...result, text: result.text === event.answer ? line : `${result.text}\n${line}` }
  })

  on('session.end', async ($, event, next) => {
    await turns($).end()
    return next(event)
  })
}
