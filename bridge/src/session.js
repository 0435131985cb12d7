// What the bridge keeps for one of dsh's sessions, and how that session's events reach the link.
import { randomUUID } from 'node:crypto'
import { Asker } from '../../sidecar/host/clients/js/asker.js'
import { Checkpoints } from '../../sidecar/host/clients/js/checkpoints.js'
import { stamp } from './bus/link.js'
import { ABILITIES, pickVerdict } from './commands.js'
import { shorten } from './digests.js'
import { projectOf } from './project.js'

const MAX_NOTICES = 8
const NO_KNOWN_VERDICT = 'the daemon gave no verdict that this bridge knows; run `sidecar install` and restart dsh'
/** The events that a turn's record cannot do without. */
const ESSENTIAL = new Set(['turn_start', 'turn_end', 'message', 'model_done'])

/** @typedef {import('./commands.js').Verdict} Command */
/** @typedef {{verdict?: Command, fault?: string}} VerdictOrFault `fault` says why there is no verdict. */

/** One of dsh's sessions: its running turn, its open calls, and the notices that wait for it. */
export class Session {
  turn = 0
  running = false
  /** Text for the model's next step. @type {{text: string, command?: Command}[]} */
  notices = []
  /** A stop that came as the answer to a tool's question, for the next step. @type {Command | undefined} */
  stop
  /** How the latest step's reply ended. @type {{finish: string, digest: number, inCall: boolean} | undefined} */
  reply
  /** The calls of the latest step, exempt ones aside. */
  step = { denied: 0, passed: 0 }
  /** Steps in a row in which every call was denied. */
  deniedSteps = 0
  /** Root calls, until dsh logs their results. @type {Map<string, import('./hooks/tools.js').Call>} */
  calls = new Map()
  /** Ends the wait before a followup. */
  wake = () => {}
  /** Ends the wait of a hold, or withdraws a question to the person. */
  release = () => {}
  /** A step waits at a cap. */
  held = false
  /** The daemon has cancelled the running turn. */
  cancelled = false
  /** The provider's error that a stop answers. */
  failure = ''
  /** @type {import('./hooks/resume.js').Outage | undefined} */
  outage
  /** @type {import('./hooks/usage.js').Baseline | undefined} */
  baseline
  /** The running step's web searches. @type {import('./hooks/search.js').Search[]} */
  searches = []
  /** Under `dsh headless`. @type {import('./hooks/headless.js').WholeReply | undefined} */
  wholeReply
  /** dsh's own session. @type {import('./dsh.js').Session | undefined} */
  log
  /** The subagent's parent. @type {string | undefined} */
  parent
  /** Its repository, or else its workspace. A subagent has its parent's. */
  project = ''
  /** The session at the top of its tree. */
  root = ''
  checkpoints = new Checkpoints({
    settings: () => this.settings,
    identity: () => ({ session: this.id, root: this.root, workspace: shorten(this.log?.header.cwd, 4096) }),
    record: async (request) => (this.log ? this.bridge.recorder.record(request) : {}),
    report: (changes) => this.report('changes', changes),
    show: (text) => this.show(text),
  })
  /** A root's also asks for its subagents. */
  asker = new Asker()
  toldHeldOutage = -1
  toldOutage = -1
  toldCause = ''
  toldFaults = 0
  /** Approvals and questions that wait for a person. */
  #awaited = 0
  #remedyShown = ''
  #announced = false
  #lost = 0
  #gapTurn = -1
  #endReason = 'interrupted'

  /**
   * @param {import('./index.js').Bridge} bridge
   * @param {string} id
   */
  constructor(bridge, id) {
    this.bridge = bridge
    this.id = id
  }

  /** @param {import('./dsh.js').Session} log */
  attach(log) {
    this.log = log
    this.parent = log.header.origin === 'subagent' ? log.header.parentSession : undefined
    this.root = this.bridge.sessions.find(this.parent ?? '')?.root || this.parent || this.id
    this.project = this.bridge.sessions.find(this.parent ?? '')?.project || shorten(projectOf(log.header.cwd), 4096)
  }

  get settings() {
    return this.bridge.link.settingsFor(this.project)
  }

  /** @param {number} turn */
  startTurn(turn) {
    this.turn = turn
    this.running = true
    this.reply = undefined
    // The daemon may have pruned a session that was idle for long.
    this.#announced = false
    this.report('turn_start')
  }

  /**
   * @param {string} reason
   * @param {string} [failure] The code of the error that ended it.
   */
  endTurn(reason, failure) {
    this.report('turn_end', { reason, failure: failure || this.failure || undefined })
    this.checkpoints.endTurn()
    this.failure = ''
    this.cancelled = false
    this.#awaited = 0
    this.#endReason = reason
    this.running = false
    this.stop = undefined
    this.calls.clear()
    if (reason !== 'max-tokens') this.clearDenials()
  }

  /** Reports lost events without waiting for a next one, which may never come. */
  reportLost() {
    if (!this.#lost) return
    if (this.running) this.report('gap')
    else this.report('turn_end', { reason: this.#endReason })
  }

  /** @param {1 | -1} change A wait for a person has begun, or ended. */
  awaitPerson(change) {
    const waited = this.#awaited > 0
    this.#awaited = Math.max(0, this.#awaited + change)
    if (this.#awaited > 0 !== waited) this.report('approval', { waiting: !waited })
  }

  clearDenials() {
    this.step = { denied: 0, passed: 0 }
    this.deniedSteps = 0
  }

  /**
   * @param {string} type
   * @param {object} [fields]
   */
  report(type, fields) {
    const event = this.#event(type, fields)
    if (event) this.bridge.link.report(event)
  }

  /**
   * Puts a question to the daemon, and warns if it gets no verdict. After a cancel there is no fault either.
   * @param {string} type
   * @param {object} fields
   * @param {AbortSignal} [signal]
   * @param {number} [since] The time of an earlier question whose deadline goes on.
   */
  async ask(type, fields, signal, since) {
    const answer = await this.askQuietly(type, fields, signal, since)
    if (answer.fault) this.#unanswered(answer.fault)
    return answer
  }

  /**
   * Puts a question to the daemon, with no warning if it gets no verdict.
   * @param {string} type
   * @param {object} fields
   * @param {AbortSignal} [signal]
   * @param {number} [since]
   * @returns {Promise<VerdictOrFault>}
   */
  async askQuietly(type, fields, signal, since) {
    const { link } = this.bridge
    const event = this.#event(type, fields)
    const response = event
      ? await link.ask(event, signal, { project: this.project, since })
      : link.fault || 'its buffer of events is full'
    if (response === undefined) return {}
    if (typeof response === 'string') return { fault: response }
    for (const notice of response.filter(({ command }) => command === 'notice')) {
      this.notify(`${notice.text}`, notice)
      if (notice.show) this.show(`${notice.text}`)
    }
    const verdict = pickVerdict(response)
    if (verdict?.remedy) this.#showRemedy(`${verdict.remedy}`)
    return verdict ? { verdict } : { fault: NO_KNOWN_VERDICT }
  }

  /** Shows the person how to lift a limit, unless they were just told. @param {string} remedy */
  #showRemedy(remedy) {
    const mark = `${this.turn}/${remedy}`
    if (mark !== this.#remedyShown) this.show(remedy)
    this.#remedyShown = mark
  }

  /**
   * Tells the daemon what became of a command.
   * @param {Command} command
   * @param {string} [status]
   */
  applied({ command, decisions = [] }, status = 'applied') {
    this.report('applied', { command, decisions, status })
  }

  /**
   * Tells the person, and not the model: on stderr, and in the chat. The chat hides a plugin's messages, so the text
   * is logged as a command's output. dsh's format has no other source for a command than `user`.
   * @param {string} text
   */
  show(text) {
    this.print(text)
    this.bridge.warnings.safely('command/run', () => {
      const commandId = randomUUID()
      this.log?.append('command/run', { commandId, name: 'dsh-sidecar', source: { kind: 'user' } })
      this.log?.append('command/done', { commandId, kind: 'success', text })
    })
  }

  /** @param {string} text It may quote a name that a model or a provider chose. */
  print(text) {
    this.bridge.warnings.print(text.replace(/[^\P{Cc}\n]/gu, ' '))
  }

  /**
   * Queues a notice for the model's next step. At the limit, the oldest is dropped.
   * @param {string} text
   * @param {Command} [command]
   */
  notify(text, command) {
    this.notices.push({ text, command })
    if (this.notices.length <= MAX_NOTICES) return
    const [oldest] = this.notices.splice(0, 1)
    if (oldest.command) this.applied(oldest.command, 'cancelled')
  }

  /** The waiting notices, as messages. @returns {import('./dsh.js').Message[]} */
  takeNotices() {
    this.bridge.warnings.catchUp(this)
    return this.notices.splice(0).map(({ text, command }) => {
      if (command) this.applied(command)
      return message(text, { kind: 'sidecar', form: 'notice', summary: shorten(text, 120) })
    })
  }

  /**
   * Warns that a question has no verdict, and marks the turn's record as incomplete.
   * @param {string} fault
   */
  #unanswered(fault) {
    this.bridge.warnings.unanswered(this, fault)
    if (this.#gapTurn !== this.turn) this.report('gap')
    this.#gapTurn = this.turn
  }

  /**
   * A new event of this session, or nothing if the buffer is full. The next event that fits says how many were lost.
   * @param {string} type
   * @param {object} [fields]
   */
  #event(type, fields) {
    const { link } = this.bridge
    if (!link.hasRoom(ESSENTIAL.has(type))) {
      this.#lost += 1
      this.bridge.sessions.noteLoss(this)
      return undefined
    }
    if (!this.#announced && this.log) {
      link.report({
        ...stamp('session', this.id, this.turn),
        workspace: shorten(this.log.header.cwd, 4096),
        project: this.project,
        job: shorten(process.env.SIDECAR_JOB ?? '') || undefined,
        parent: this.parent,
        platform: process.platform === 'win32' ? 'windows' : 'posix',
        harness: 'dsh',
        abilities: ABILITIES,
      })
      this.#announced = true
    }
    if (this.#lost) link.report({ ...stamp('gap', this.id, this.turn), lost: this.#lost })
    this.#lost = 0
    return Object.assign(stamp(type, this.id, this.turn), fields)
  }
}

/**
 * A message for dsh's session. The source is never taken from the bus: a wrong one makes the stored session unloadable.
 * @param {string} text
 * @param {import('./dsh.js').Message['source']} source
 * @returns {import('./dsh.js').Message}
 */
export function message(text, source) {
  return { id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source }
}
