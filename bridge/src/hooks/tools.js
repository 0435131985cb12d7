// Asks the daemon before each tool call, and reports the outcome after it.
import { now } from '../bus/link.js'
import { describeCall, describeResult, shorten } from '../digests.js'
import { inspect } from '../inspect.js'
import { askPerson } from '../person.js'

const DENIED = { name: 'SidecarDenied', code: 'SIDECAR_DENY' }
/** Of the time left for a call, git gets this much, and the second question the rest. */
const INSPECTION_SHARE = 0.7

/** @typedef {import('../dsh.js').Execution} Execution */
/** @typedef {import('../dsh.js').ToolResult} ToolResult */
/**
 * @typedef {object} Call A tool call, from its question to its report.
 * @property {import('../session.js').Session} session
 * @property {string} id
 * @property {string} missing An argument that the call lacks, and that no successful call can lack.
 * @property {boolean} denied
 * @property {boolean} unchecked
 * @property {boolean} reported
 * @property {number} started
 * @property {number} askedAt When the person was asked for approval.
 * @property {import('../../../sidecar/host/clients/js/checkpoints.js').Checkpoint} [checkpoint]
 */

/**
 * @param {import('../dsh.js').Context} ctx
 * @param {import('../index.js').Bridge} bridge
 */
export function watchTools(ctx, { link, sessions, warnings }) {
  /** @type {WeakMap<object, Call>} */
  const calls = new WeakMap()

  ctx.on('tools/pre-execute', async (/** @type {Execution} */ exec, /** @type {() => unknown} */ next) => {
    // A call with no agent is dsh's own. If agents' calls stop naming theirs, `watchTurns` notices.
    const opened = exec?.agent && warnings.safely('tools/pre-execute', () => open(exec))
    const reason = opened
      ? await judge(exec, opened)
      : exec?.agent && onFailure(link, exec, 'it could not read the call')
    return reason ? { kind: 'deny', reason, info: DENIED } : next()
  })

  // A write counts from the moment that its body succeeds, even if another plugin blocks the result afterwards.
  ctx.on('tools/execute', async (/** @type {Execution} */ exec, /** @type {() => Promise<ToolResult>} */ next) => {
    const call = calls.get(exec)
    if (!call) return next()
    await call.session.checkpoints.refresh(call.checkpoint)
    call.started = now()
    /** @type {ToolResult} */
    let result = { isError: true, content: [] }
    try {
      result = await next()
      return result
    } finally {
      const ms = now() - call.started
      await call.session.checkpoints.after(call.checkpoint, result?.value?.kind === 'promoted')
      const timing = { started: call.started, ms }
      warnings.safely('tools/execute', () => close(call, { ...timing, ...describeResult(result, exec.arguments) }))
      if (call.missing && !result?.isError) warnings.unexpected(`a call of ${exec.name} ran without ${call.missing}`)
    }
  })

  ctx.on('tools/result', (/** @type {Execution} */ exec, /** @type {ToolResult} */ result) => {
    const call = calls.get(exec)
    if (!call || call.reported) return
    call.session.checkpoints.cancel(call.checkpoint)
    close(call, { outcome: call.denied ? 'denied' : 'refused' })
    if (result?.isError === false) warnings.unexpected('a call succeeded without passing tools/execute')
  })

  /** @param {Execution} exec */
  function open(exec) {
    const { agent, name, callId } = exec
    if (!agent || typeof name !== 'string' || typeof callId !== 'string') throw new TypeError('no name or callId')
    if (!('arguments' in exec)) throw new TypeError('no arguments')
    const session = sessions.of(agent.session)
    const { tools } = session.settings
    const fields = Object.hasOwn(tools, name) ? tools[name] : undefined
    const description = describeCall(name, exec.arguments, fields)
    const missing = fields?.required && !(fields.required in description.text) ? fields.required : ''
    /** @type {Call} */
    const call = {
      session,
      id: shorten(callId),
      missing,
      denied: false,
      unchecked: false,
      reported: false,
      started: 0,
      askedAt: 0,
    }
    const flag = fields?.background
    const question = {
      call: call.id,
      tool: shorten(name),
      ...description,
      cwd: fields && shorten(ctx.get('workingDirectory')?.get(agent.session) ?? '', 4096),
      nested: exec.parent ? true : undefined,
      can_background: flag ? Boolean(ctx.get('tools')?.get(name, agent)?.parameters?.properties?.[flag]) : undefined,
    }
    calls.set(exec, call)
    if (!exec.parent) session.calls.set(callId, call)
    return { call, question }
  }

  /**
   * The reason to deny the call, if there is one.
   * @param {Execution} exec
   * @param {{call: Call, question: {cwd?: string}}} opened
   */
  async function judge(exec, { call, question }) {
    const { session } = call
    const use = { call: call.id, tool: exec.name, input: exec.arguments, cwd: question.cwd }
    call.checkpoint = await session.checkpoints.before(use, exec.signal)
    /** @type {string | undefined} */
    let fault
    const verdict = await (sessions.find(session.root) ?? session).asker.verdictOn({
      async askDaemon(answer) {
        const fields = { ...question, losses: call.checkpoint?.losses, answer: answer || undefined }
        const result = await askAbout(session, fields, exec.signal)
        fault = result.fault
        return result.verdict
      },
      askPerson: (text) => askPerson(ctx, session, text, exec.signal),
      applied: (command, status) => session.applied(command, status),
    })
    if (verdict) fault = undefined
    let reason = fault && onFailure(session, exec, fault)
    if (verdict?.command === 'deny' || verdict?.command === 'stop') {
      // dsh runs a call whose denial gives no reason.
      reason = verdict.text || 'Denied by dsh-sidecar.'
      if (verdict.command === 'stop') session.stop ??= verdict
      session.applied(verdict)
    }
    call.denied = Boolean(reason)
    call.unchecked = Boolean(fault)
    if (!exec.parent && !session.settings.exempt.includes(exec.name)) session.step[reason ? 'denied' : 'passed'] += 1
    return reason
  }

  /**
   * Asks about a call. If the daemon wants its paths inspected, asks again with the findings, by the same deadline.
   * @param {import('../session.js').Session} session
   * @param {object} question
   * @param {AbortSignal} [signal]
   */
  async function askAbout(session, question, signal) {
    const since = now()
    const answer = await session.ask('tool_call', question, signal)
    if (answer.verdict?.command !== 'inspect') return answer
    const left = session.settings.deadline_ms - (now() - since)
    const findings = await inspect(answer.verdict.paths ?? [], left * INSPECTION_SHARE, signal)
    return session.ask('tool_call', { ...question, ...findings }, signal, since)
  }

  /**
   * @param {{settings: import('../wire.js').Settings}} holder The session, if it is known.
   * @param {Execution} exec
   * @param {string} cause
   */
  function onFailure({ settings }, exec, cause) {
    if (settings.on_failure !== 'deny' || settings.exempt.includes(exec.name)) return ''
    return `dsh-sidecar could not check this call (${cause}), and on_failure is deny. This call did not run. Tell the person, and wait.`
  }

  /**
   * @param {Call} call
   * @param {object} fields
   */
  function close(call, fields) {
    if (call.reported) return
    call.reported = true
    call.session.report('tool_done', { call: call.id, unchecked: call.unchecked || undefined, ...fields })
  }
}
