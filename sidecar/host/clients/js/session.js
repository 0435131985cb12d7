// One session, the main agent's or a subagent's: reports its turns and calls, asks the daemon, and applies the verdicts.
import { Checkpoints } from './checkpoints.js'
import { wellFormed } from './digests.js'
import { awaitAnswer } from './person.js'

const STRONGEST_FIRST = ['stop', 'deny', 'hold', 'ask', 'retry', 'followup', 'allow']
const MAX_NOTICES = 8
const NAP_MS = 500
const NAPS_IN_A_BEAT = 10
/** The answer about a call can clear a step that begins within this time. Other processes may spend meanwhile. */
const CLEARED_MS = 250

/** @typedef {import('./client.js').Command} Command */
/** @typedef {import('./client.js').Fields} Fields */
/** @typedef {import('./client.js').Reply} Reply */
/** @typedef {import('./checkpoints.js').Checkpoint} Checkpoint */
/** @typedef {{id: string, started: number, unchecked: boolean, checkpoint?: Checkpoint}} Call `started` is 0 until the tool runs. */

export class Session {
  turn = 0
  /** The harness's id of the running turn, or empty. */
  turnId = ''
  model = ''
  /** What ends the turn at its next step. @type {Command | undefined} */
  stop
  /** The code of the error that failed the latest step. */
  failure = ''
  /** @type {Map<string, Call>} */
  calls = new Map()
  /** The calls of the latest step, and the steps in a row whose calls `on_failure` all denied. */
  #denials = { denied: 0, passed: 0, steps: 0 }
  /** Rises with each `wake` order. */
  wakes = 0
  /** Text for the model, which goes with the next tool result. @type {Command[]} */
  #notices = []
  /** This process has worked on the session before, with an earlier load of the plugin. */
  reloaded = false
  #gapTurn = 0
  /** @type {boolean | undefined} */
  #toldOfWindows
  /** The harness's id of the last turn that this process began, before it reloaded the plugin. */
  #turnBeforeReload = ''
  #heldFor = ''
  /** The latest step's model and provider, as JSON. */
  #route = ''
  /** The next step needs no question, while there is no news. @type {{news: number, until: number} | undefined} */
  #cleared
  /** The remedies shown since the root's turn began. A subagent shares its parent's. @type {Set<string>} */
  remedies = new Set()
  #workspace = ''
  checkpoints = new Checkpoints({
    settings: () => this.gateway.settings,
    identity: () => ({ session: this.id, root: this.root, workspace: this.#workspace }),
    record: (request) => this.gateway.record(request),
    report: (changes) => this.report('changes', changes),
    show: (text) => this.gateway.host.show(text),
  })

  /**
   * @param {import('./gateway.js').Gateway} gateway
   * @param {string} id
   * @param {string} [parent]
   */
  constructor(gateway, id, parent) {
    this.gateway = gateway
    this.id = id
    this.parent = parent
    /** The session at the top of its tree. */
    this.root = parent ?? id
  }

  /** Tells the daemon where the session runs. It comes before the session's other events, and may be repeated. */
  async announce() {
    const { host, job, pid } = this.gateway
    const [count, lastPid, lastId] = this.turn ? [] : (await host.read(this.#turnFile).catch(() => '')).split(' ')
    const counted = this.turn || (await this.#countOn(Number(count) || 0))
    this.turn ||= counted
    if (lastId && Number(lastPid) === pid) this.#turnBeforeReload = lastId
    this.reloaded ||= Boolean(this.#turnBeforeReload)
    this.#workspace = wellFormed(await host.root(this.id))
    const home = wellFormed((await host.home?.()) ?? '')
    this.report('session', { workspace: this.#workspace, parent: this.parent, job, home })
  }

  /** It holds the count of turns, so that a resumed session goes on from it, and a reloaded plugin with its turn. */
  get #turnFile() {
    return `${this.gateway.folder}/sessions/${encodeURIComponent(this.id)}`
  }

  /** Adds the turns that began on a full disk, which each left an empty file. @param {number} count @returns {Promise<number>} */
  #countOn(count) {
    return this.gateway.host.read(`${this.#turnFile}.${count + 1}`).then(
      () => this.#countOn(count + 1),
      () => count,
    )
  }

  /** @param {string} turnId */
  async startTurn(turnId) {
    await this.announce()
    const begun = this.#turnBeforeReload
    this.#turnBeforeReload = ''
    if (begun && [begun, 'unknown'].includes(turnId)) {
      this.turnId = begun
      return
    }
    const { host, pid } = this.gateway
    const draft = `${this.#turnFile}.part` // a kill or a full disk must not empty the count
    await host
      .write(draft, `${this.turn + 1} ${pid} ${turnId}`)
      .then(() => host.rename(draft, this.#turnFile))
      .catch(() => host.write(`${this.#turnFile}.${this.turn + 1}`, ''))
      .catch(() => {})
    this.turn += 1
    this.turnId = turnId
    this.stop = undefined
    if (!this.parent) this.remedies.clear()
    this.failure = this.#heldFor = ''
    this.#denials = { denied: 0, passed: 0, steps: 0 }
    this.report('turn_start')
  }

  /** Ends the turn and its open calls, which an interrupted harness never reports. @param {string} reason */
  endTurn(reason) {
    for (const call of this.calls.values()) this.closeCall(call, { outcome: call.started ? 'error' : 'refused' })
    this.report('turn_end', { reason, failure: reason === 'error' || reason === 'stopped' ? this.failure : '' })
    this.turnId = ''
    this.checkpoints.endTurn()
  }

  /** Notes that a call's tool runs now, after any approval. @param {Call} call */
  async startCall(call) {
    await this.checkpoints.refresh(call.checkpoint)
    call.started = mono()
  }

  /**
   * Reports what a call has changed, and then its result.
   * @param {Call} call
   * @param {Fields} fields
   */
  async finishCall(call, fields) {
    const ms = call.started && Math.max(0, mono() - call.started)
    if (fields.outcome === 'refused') this.checkpoints.cancel(call.checkpoint)
    else await this.checkpoints.after(call.checkpoint, Boolean(fields.promoted))
    this.closeCall(call, { ms, ...fields })
  }

  /**
   * @param {Call} call
   * @param {Fields} fields
   */
  closeCall({ id, started, unchecked }, fields) {
    const ms = started && Math.max(0, mono() - started)
    if (this.calls.delete(id)) this.report('tool_done', { call: id, started, ms, unchecked, ...fields })
  }

  /**
   * @param {string} type
   * @param {Fields} [fields]
   */
  report(type, fields) {
    this.gateway.report(this.#event(type, fields))
    if (type === 'message') this.checkpoints.hear(fields?.kind)
  }

  /**
   * Reports what a reply said of a subscription's usage windows. That it said nothing is reported only once in a row.
   * @param {{readings: object[], overage?: boolean}} windows
   */
  reportWindows(windows) {
    const told = Boolean(windows.readings.length || windows.overage)
    if (told || this.#toldOfWindows !== false) this.report('windows', windows)
    this.#toldOfWindows = told
  }

  /** @param {Command} command */
  applied({ command, decisions = [] }, status = 'applied') {
    if (decisions.length) this.report('applied', { command, decisions, status })
  }

  /**
   * Asks the daemon, waits out any hold, and returns the verdict. Undefined if there is no answer.
   * @param {string} type
   * @param {Fields} fields
   * @param {AbortSignal} signal
   * @param {Reply} [first] The reply, if the question has been sent once already.
   * @returns {Promise<Command | undefined>}
   */
  async ask(type, fields, signal, first) {
    /** @type {Command | undefined} */
    let hold
    while (!this.stop && !signal.aborted) {
      const wakes = this.wakes
      const { fault, commands = [] } = first ?? (await this.#send(type, fields))
      first = undefined
      for (const command of commands) if (command.command === 'notice') await this.#notify(command)
      const [verdict] = STRONGEST_FIRST.flatMap((kind) => commands.filter(({ command }) => command === kind))
      if (verdict && verdict.command !== 'hold') {
        this.#heldFor = ''
        await this.#showRemedy(verdict)
        return verdict
      }
      if (!verdict && signal.aborted) break
      if (!verdict && !hold) return this.#unanswered(fault ?? 'the daemon gave no verdict that this client knows')
      if (verdict && !this.#heldFor) {
        this.#heldFor = `${verdict.text}`
        await this.gateway.host.show(this.#heldFor)
        this.applied(verdict)
      }
      hold = verdict ?? hold
      await this.wait(hold?.delay_ms || NAP_MS, signal, wakes)
    }
    return this.stop ?? { command: 'stop', text: 'Interrupted.' }
  }

  /**
   * Asks whether a model request may be made, and returns the stop that forbids it, if any.
   * With the daemon away, it stops a turn in which `on_failure` denies every call, since nothing else would.
   * @param {Fields} fields
   * @param {AbortSignal} signal
   */
  async askStep(fields, signal) {
    const { denied, passed, steps } = this.#denials
    this.#denials = { denied: 0, passed: 0, steps: denied && !passed ? steps + 1 : 0 }
    const limit = this.gateway.settings.after_denials
    if (limit && this.#denials.steps >= limit) {
      const cause = `every tool call in the last ${limit} model steps was denied (on_failure)`
      this.stop ??= { command: 'stop', text: `Stopped by dsh-sidecar: ${cause}. \`sidecar doctor\` shows what to do.` }
    }
    const [cleared, route] = [this.#cleared, JSON.stringify(fields)]
    const holds = cleared?.news === this.gateway.news && mono() < cleared.until && route === this.#route
    this.#cleared = undefined
    this.#route = route
    if (holds && !this.stop && !signal.aborted) return undefined
    const verdict = await this.ask('step', fields, signal)
    return verdict?.command === 'stop' ? verdict : undefined
  }

  /**
   * Takes a tool call's checkpoint, and asks whether it may run. Returns the text for the model if it may not;
   * otherwise the call stays open, for `startCall` and `finishCall`.
   * @param {Call} call
   * @param {Fields & {tool: string, cwd?: string}} fields
   * @param {unknown} input The tool's arguments.
   * @param {AbortSignal} signal
   */
  async askCall(call, fields, input, signal) {
    this.calls.set(call.id, call)
    const use = { call: call.id, tool: fields.tool, input, cwd: fields.cwd }
    const asked = { call: call.id, ...fields, look_ahead: Boolean(this.#route) }
    // A command that only reads needs no checkpoint, so one request can find that out and ask.
    const command = !this.stop && !signal.aborted && this.checkpoints.commandOf(use)
    const early = command ? await this.#send('tool_call', asked, command) : {}
    if (!early.only_reads) call.checkpoint = await this.checkpoints.before(use, signal)
    const replies = early.only_reads || early.fault ? [early] : []
    const question = { ...asked, losses: call.checkpoint?.losses }
    const verdict = await this.gateway.asker.verdictOn({
      askDaemon: (answer) => this.ask('tool_call', answer ? { ...question, answer } : question, signal, replies.pop()),
      askPerson: (text) => awaitAnswer(this, text, signal),
      applied: (command, status) => this.applied(command, status),
    })
    call.unchecked = !verdict
    const reason = this.#reasonToDeny(fields.tool, verdict)
    if (!reason) return ''
    this.checkpoints.cancel(call.checkpoint)
    this.closeCall(call, { outcome: 'denied' })
    return [reason, ...this.takeNotices()].join('\n\n')
  }

  /**
   * Asks whether a failed request is to be tried again. With no answer from the daemon, the saved settings decide.
   * @param {{code: string, retry_after_ms: number, resumes_itself?: boolean}} failure
   * @param {number} since When the first try began, by `mono`.
   * @param {AbortSignal} signal
   * @returns {Promise<Command | undefined>}
   */
  async askRetry(failure, since, signal) {
    const verdict = await this.ask('model_error', failure, signal)
    const { resume } = this.gateway.settings
    if (verdict || !resume?.codes.includes(failure.code)) return verdict
    const delay = Math.max(resume.wait_ms, failure.retry_after_ms)
    if (mono() + delay - since > resume.give_up_after_ms) return undefined
    const text = `dsh-sidecar: the provider failed (${failure.code}). Trying again in ${Math.ceil(delay / 1000)}s.`
    return { command: 'retry', text, delay_ms: delay }
  }

  /** Stops the turn now. Only the main agent can be aborted; a subagent ends at its next step. @param {Command} stop */
  async cancel(stop) {
    this.stop = stop
    this.applied(stop)
    if (this.parent) return
    await this.gateway.host.show(`${stop.text}`)
    await this.gateway.host.abort(this.turnId).catch(() => {})
  }

  /**
   * Waits, unless the turn is stopped or woken.
   * @param {number} ms
   * @param {AbortSignal} signal
   */
  async wait(ms, signal, wakes = this.wakes) {
    const [until, due] = [mono() + ms, Date.now() + ms] // only the wall clock goes on while the machine sleeps
    for (let naps = 1; mono() < until && Date.now() < due; naps++) {
      if (signal.aborted || this.stop || wakes !== this.wakes) return
      await this.gateway.host.sleep(Math.max(0, Math.min(NAP_MS, until - mono())))
      // A daemon that has restarted learns from any event that the turn runs on.
      if (naps % NAPS_IN_A_BEAT === 0) this.report('applied', { command: 'retry', decisions: [], status: 'issued' })
    }
  }

  /** Where its prompt runs. */
  get place() {
    return { session: this.root, cwd: this.#workspace }
  }

  takeNotices() {
    return this.#notices.splice(0).map((notice) => {
      this.applied(notice)
      return `${notice.text}`
    })
  }

  /**
   * @param {string} tool
   * @param {Command} [verdict]
   */
  #reasonToDeny(tool, verdict) {
    const { settings, fault } = this.gateway
    if (verdict?.command === 'deny' || verdict?.command === 'stop') {
      if (verdict !== this.stop) this.applied(verdict)
      if (verdict.command === 'stop') this.stop = verdict
      return verdict.text || 'Denied by dsh-sidecar.'
    }
    if (settings.exempt.includes(tool)) return ''
    const denied = !verdict && settings.on_failure === 'deny'
    this.#denials[denied ? 'denied' : 'passed'] += 1
    if (!denied) return ''
    return `dsh-sidecar could not check this call (${fault}), and on_failure is deny. This call did not run. Tell the person, and wait.`
  }

  /** Shows the person how to lift a limit, unless they were just told. The model must not read it. @param {Command} verdict */
  async #showRemedy({ remedy }) {
    if (!remedy || this.remedies.has(remedy)) return
    this.remedies.add(remedy)
    await this.gateway.host.show(remedy)
  }

  /**
   * Sends a question once, and notes whether the answer clears the next step.
   * @param {string} type
   * @param {Fields} fields
   * @param {object} [ifReads] The question is put only if this command only reads.
   */
  async #send(type, fields, ifReads) {
    const cleared = { news: this.gateway.news, until: mono() + CLEARED_MS }
    const reply = await this.gateway.send({ question: this.#event(type, { id: 0, ...fields }), if_reads: ifReads })
    this.#cleared = reply.commands?.some((command) => command.clears_step) ? cleared : undefined
    return reply
  }

  /** @param {Command} notice */
  async #notify(notice) {
    if (notice.show) await this.gateway.host.show(`${notice.text}`)
    if (this.#notices.push(notice) > MAX_NOTICES) this.applied(this.#notices.splice(0, 1)[0], 'cancelled')
  }

  /** @param {string} fault */
  async #unanswered(fault) {
    const text = await this.gateway.warn(fault)
    if (this.#gapTurn === this.turn) return undefined
    this.#gapTurn = this.turn
    this.report('gap')
    await this.#notify({ command: 'notice', text })
    return undefined
  }

  /**
   * @param {string} type
   * @param {Fields} [fields]
   */
  #event(type, fields) {
    return { type, session: this.id, turn: this.turn, at: Date.now(), mono: mono(), ...fields }
  }
}

const ORIGIN = Date.now() - performance.now()

/** A monotonic clock that began at the wall clock's time, so that a session resumed elsewhere can go on from it. */
export const mono = () => Math.round(ORIGIN + performance.now())

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
