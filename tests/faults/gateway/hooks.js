// Runs the installed hook and writes a transcript, in the order in which `codex exec` does.
import { spawn } from 'node:child_process'
import { appendFileSync, existsSync, rmSync } from 'node:fs'

export class Hooks {
  /** The gateway has interrupted the run, as it does to stop a turn. */
  exiting = false
  /** Why the latest call had no answer. */
  fault = ''
  onKilledHook = () => {}
  #killAt
  #lastHookMs = 20
  #running
  #step = 0

  constructor({ folder, session, workspace, model, hook, transcript }) {
    Object.assign(this, { folder, session, workspace, model, hook, transcript })
    if (!existsSync(transcript)) this.#log('session_meta', { id: session, cwd: workspace, source: 'exec' })
    process.on('SIGINT', () => {
      this.exiting = true
      this.#running?.kill('SIGKILL')
    })
  }

  /** @param {number} share How far into its usual life. */
  killNextHook(share) {
    this.#killAt = share
  }

  async begin(turnId) {
    this.turnId = turnId
    this.#log('event_msg', { type: 'task_started', turn_id: turnId })
    this.#log('turn_context', { turn_id: turnId, cwd: this.workspace, model: this.model })
    return (await this.#run('UserPromptSubmit', { prompt: 'go' }))?.continue === false
  }

  async askStep() {
    return { stopped: this.exiting, answered: false }
  }

  reply({ input, output }) {
    this.#step += 1
    const usage = { input_tokens: input, output_tokens: output }
    this.#log('response_item', { type: 'custom_tool_call', call_id: this.#stepId, name: 'exec', input: '' })
    this.#log('token_usage_record', {
      thread_id: this.session,
      turn_id: this.turnId,
      response_id: this.#stepId,
      model: this.model,
      usage,
    })
  }

  async askCall(id) {
    if (this.exiting) return { denied: true, answered: true, stopped: true }
    // The hook warns once in a turn. Without its note of that, each warning shows a call that had no answer.
    rmSync(`${this.folder}/sessions/${Buffer.from(this.session).toString('hex')}.told`, { force: true })
    const answer = await this.#run('PreToolUse', this.#call(id))
    this.fault = /is not guarding: (.*?)\. Tool calls/.exec(answer?.systemMessage ?? '')?.[1] ?? ''
    const answered = Boolean(answer) && !this.fault
    const denied = this.exiting || answer?.hookSpecificOutput?.permissionDecision === 'deny'
    return { denied, answered: answered || this.exiting, stopped: this.exiting }
  }

  async finishCall(id) {
    const item = { type: 'CommandExecution', id, status: 'completed', exit_code: 0 }
    this.#log('event_msg', { type: 'item_completed', turn_id: this.turnId, item })
    await this.#run('PostToolUse', { ...this.#call(id), tool_response: id })
  }

  endStep() {
    const output = this.exiting ? 'aborted by user' : []
    this.#log('response_item', { type: 'custom_tool_call_output', call_id: this.#stepId, output })
  }

  async end() {
    const aborted = this.exiting
    await this.#run(aborted ? 'Interrupt' : 'Stop')
    const ending = aborted ? { type: 'turn_aborted', reason: 'interrupted' } : { type: 'task_complete' }
    this.#log('event_msg', { ...ending, turn_id: this.turnId })
  }

  async exit() {}

  get #stepId() {
    return `${this.turnId}-step-${this.#step}`
  }

  #call(id) {
    return { tool_name: 'Bash', tool_input: { command: `cat ${id}` }, tool_use_id: id }
  }

  #log(type, payload) {
    appendFileSync(this.transcript, `${JSON.stringify({ timestamp: new Date().toISOString(), type, payload })}\n`)
  }

  /** Returns the hook's answer, or undefined if it was killed. Codex then goes on. */
  async #run(event, fields) {
    const { session, turnId, transcript, workspace, model } = this
    const payload = { session_id: session, turn_id: turnId, transcript_path: transcript, cwd: workspace, model }
    const began = performance.now()
    const child = spawn('/bin/sh', ['-c', this.hook], { stdio: ['pipe', 'pipe', 'inherit'] })
    this.#running = child
    child.stdin.on('error', () => {}).end(JSON.stringify({ ...payload, hook_event_name: event, ...fields }))
    const killer =
      this.#killAt !== undefined && setTimeout(() => child.kill('SIGKILL'), this.#killAt * this.#lastHookMs)
    const [printed, status] = await Promise.all([
      child.stdout.toArray(),
      new Promise((done) => child.on('close', done)),
    ])
    clearTimeout(killer)
    if (status === null && killer && !this.exiting) {
      this.#killAt = undefined
      this.onKilledHook(event)
    }
    if (status === null) return undefined
    if (status) throw new Error(`the ${event} hook exited with ${status}`)
    this.#lastHookMs = Math.min(100, performance.now() - began)
    return JSON.parse(printed.join('') || '{}')
  }
}
