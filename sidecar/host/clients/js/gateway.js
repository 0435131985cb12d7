// Sends events and questions to the gateway over its socket.
// An event stays in the backlog until the daemon has it, or until it is saved in the hook folder's `missed/`.
import { Asker } from './asker.js'
import { useDigestKey } from './digests.js'
import { forDisk } from './shell_text.js'

const FLUSH_MS = 100
/** The gateway's own answer to a missed deadline names the cause better, so it gets this long to arrive. */
const GRACE_MS = 250
/** After a request has timed out, questions fail at once for this long. */
const BACK_OFF_MS = 5000
/** The gateway ends a wait for orders after two seconds. */
const POLL_MS = 4000
/** While it takes a checkpoint, the gateway answers `pending` twice a second. */
const PENDING_MS = 500
const MAX_MISSED_FILES = 20_000
/** The events that wait in memory while they cannot be saved. */
const MAX_UNSAVED = 5000
const MAX_COUNTS = 2048
const NOT_RUNNING = '`sidecar run` is not running'

/** @typedef {import('./client.js').WireEvent} WireEvent */
/** @typedef {import('./client.js').Reply} Reply */

export class Gateway {
  /** @type {import('./client.js').Settings} */
  #usual = { deadline_ms: 1000, on_failure: 'allow', after_denials: 0, exempt: [], tools: {} }
  job = ''
  asker = new Asker()
  /** @type {import('./person.js').Post} */
  post = (path, body, timeoutMs) => this.#post(path, body, timeoutMs)
  /** Why the latest request failed, if it did. */
  fault = ''
  /** Counts the reports that may change the verdict on a step. The result of a call that was allowed does not. */
  news = 0
  /** @type {WireEvent[]} */
  #backlog = []
  /** @type {{until?: number | null, settings?: Partial<import('./client.js').Settings>}} */
  #pause = {}
  /** How far each session's events are numbered, and under which name. @type {Map<string, {source: string, place: number}>} */
  #counts = new Map()
  #draft = `${randomName()}.part`
  /** The harness's process. */
  pid = 0
  #stamp = 0
  #report = ''
  #backOffUntil = 0
  #warned = false
  #missedFiles = -1
  #order = 0
  /** It starts from the clock, so that a reloaded plugin repeats no id. */
  #recordings = Date.now() * 1000
  /** The name under which the gateway is asked to hold a backlog that could not be saved. */
  #unsavedAs = ''
  /** @type {Promise<unknown>} */
  #saving = Promise.resolve()
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer

  /**
   * @param {import('./client.js').Host} host
   * @param {string} folder The harness's hook folder. It has the harness's name, and lies beside the socket.
   */
  constructor(host, folder) {
    this.host = host
    this.folder = folder
  }

  /** The settings in force. A pause also holds while the daemon is away. */
  get settings() {
    const { until, settings } = this.#pause
    return settings && Date.now() < (until ?? Infinity) ? { ...this.#usual, ...settings } : this.#usual
  }

  async start() {
    const [[job, report], shell] = await Promise.all([
      this.host.job(),
      this.host.run(['sh', '-c', 'echo $PPID']).catch(() => undefined),
      this.#readSettings(),
      this.host.read(`${this.folder}/digest-key`).then(useDigestKey, () => {}),
    ])
    this.job = job ?? ''
    this.#report = report ?? ''
    this.pid = Number(shell?.stdout) || 0
    await this.#tellJob('loaded')
  }

  /** Queues an event. It goes with the next question, or soon after. @param {WireEvent} event */
  report(event) {
    const { source, place } = this.#counts.get(event.session) ?? { source: randomName(), place: 0 }
    const count = { source, place: place + 1 }
    this.#counts.delete(event.session)
    this.#counts.set(event.session, count)
    if (this.#counts.size > MAX_COUNTS) this.#counts.delete([...this.#counts.keys()][0])
    this.#backlog.push({ ...event, ...count })
    this.#sendSoon()
    if (event.type !== 'tool_done' || event.outcome === 'denied' || event.unchecked) this.news += 1
  }

  /** Waits until all that has been reported would outlast this client: the gateway has it, or it is saved. It never rejects. */
  async flush() {
    await (this.#backlog.length ? this.send({ hand_over: true }) : this.#saving)
  }

  /**
   * Sends the backlog, and a question or a request for a turn's summary line if there is one. It never rejects.
   * @param {{question?: WireEvent, if_reads?: object, hand_over?: boolean, line?: {session: string, turn: number}}} [more]
   * @param {number} [deadline]
   * @returns {Promise<Reply>}
   */
  async send(more = {}, deadline = this.settings.deadline_ms) {
    clearTimeout(this.#timer)
    this.#timer = undefined
    await this.#saving
    const events = [...this.#backlog]
    const began = performance.now()
    const body = { pid: this.pid, wait_ms: deadline, events, ...more }
    // A request that overlapped the one that timed out may have been answered since.
    const backsOff = this.fault && began < this.#backOffUntil
    const reply = backsOff ? { fault: this.fault } : await this.#post('', body, deadline + GRACE_MS)
    if (reply.handed_over) this.#sendSoon()
    if (reply.may_write || reply.handed_over) return reply
    const ended = performance.now()
    if (reply.fault && (await this.host.isInterrupted?.())) {
      if (more.question && !reply.kept) this.report({ ...more.question, expired: true })
      return reply // this is no outage, and the backlog goes with the turn's end
    }
    if (reply.stamp === undefined && ended - began >= deadline) this.#backOffUntil = ended + BACK_OFF_MS
    if (reply.stamp ? reply.stamp !== this.#stamp : !this.fault) await this.#readSettings()
    this.#stamp = reply.stamp ?? this.#stamp
    this.fault = reply.fault ?? ''
    if (!reply.fault) {
      const taken = new Set(events)
      this.#backlog = this.#backlog.filter((event) => !taken.has(event))
      this.#missedFiles = -1
      this.#unsavedAs = ''
      if (this.#warned) await this.host.show('dsh-sidecar: the daemon answers again.')
      this.#warned = false
      return reply
    }
    if (more.question && !reply.kept) this.report({ ...more.question, expired: true })
    this.#saving = this.#saving.then(() => this.#save())
    await this.#saving
    return reply
  }

  /**
   * Has the gateway carry out a request to the checkpoint recorder. With the gateway away, it runs the recorder itself.
   * @param {object} fields
   * @returns {Promise<import('./checkpoints.js').Recorded>}
   */
  async record(fields) {
    const request = { ...fields, harness: this.folder.split('/').at(-1), pid: this.pid, id: ++this.#recordings }
    const timeoutMs = Math.max(2 * PENDING_MS, this.settings.deadline_ms)
    while (performance.now() >= this.#backOffUntil) {
      const began = performance.now()
      const reply = await this.#post('/record', request, timeoutMs + GRACE_MS)
      if (reply.pending) continue
      if (!reply.fault) return reply
      if (await this.host.isInterrupted?.()) return {} // the turn's end settles the call
      if (performance.now() - began < timeoutMs) break
      this.fault = reply.fault
      this.#backOffUntil = performance.now() + BACK_OFF_MS
    }
    const { command } = JSON.parse(await this.host.read(`${this.folder}/recorder.json`))
    // The recorders of many sessions would keep a slow gateway from catching up.
    const priority = performance.now() < this.#backOffUntil ? ['nice'] : []
    return JSON.parse((await this.host.run([...priority, ...command], JSON.stringify(request))).stdout)
  }

  /** Waits for the daemon's orders to this process. Undefined if the gateway is away. */
  async orders() {
    const { orders } = await this.#post('/orders', { pid: this.pid }, POLL_MS)
    if (orders) this.#backOffUntil = 0
    return orders
  }

  /** Tells the person, once in each outage, that a question had no answer. Returns the warning. @param {string} fault */
  async warn(fault) {
    const effect = this.settings.on_failure === 'deny' ? 'Tool calls are denied' : 'Tool calls run unchecked'
    const text = `dsh-sidecar is not guarding: ${fault}. ${effect} until it is back. \`sidecar doctor\` shows what to do.`
    if (!this.#warned) {
      this.#warned = true
      await Promise.all([this.host.show(text), this.#tellJob(`a question went unanswered: ${fault}`)])
    }
    return text
  }

  /**
   * @param {string} path
   * @param {object} body
   * @param {number} timeoutMs
   * @returns {Promise<Reply>}
   */
  async #post(path, body, timeoutMs) {
    const began = performance.now()
    try {
      const [socket, name] = [this.folder.replace(/[^/]*$/, 'socket'), this.folder.split('/').at(-1)]
      const { status, text } = await this.host.post(socket, `/${name}${path}`, JSON.stringify(body), timeoutMs)
      return status === 200 ? JSON.parse(text) : { fault: `the gateway refused the request (HTTP ${status})` }
    } catch {
      const late = performance.now() - began >= timeoutMs - GRACE_MS
      return { fault: late ? `the gateway did not answer within ${timeoutMs - GRACE_MS} ms` : NOT_RUNNING }
    }
  }

  #sendSoon() {
    this.#timer ??= setTimeout(() => this.send(), FLUSH_MS)
  }

  /** Moves the backlog to a file, which the gateway reads when it and the daemon are back. */
  async #save() {
    const events = this.#backlog.splice(0)
    if (!events.length) return
    const missed = `${this.folder}/missed`
    if (this.#missedFiles < 0) await this.#countMissed(missed)
    this.#order = Math.max(this.#order + 1, Date.now() * 1000)
    const name = `${this.#order}-${this.pid}`
    try {
      if (this.#missedFiles >= MAX_MISSED_FILES) throw new Error('it is full')
      // A full disk leaves an empty draft behind, so there is only one.
      const draft = `${missed}/${this.#draft}`
      await this.host.write(draft, JSON.stringify({ pid: this.pid, events: events.map(forDisk) }))
      await this.host.rename(draft, `${missed}/${name}.json`)
      this.#missedFiles += 1
      this.#unsavedAs = ''
    } catch {
      if (await this.host.isInterrupted?.()) this.#backlog.unshift(...events)
      else await this.#keepUnsaved(events, name)
    }
  }

  /** Counts the files that wait, and has ours sort after them even if the clock was put back. @param {string} missed */
  async #countMissed(missed) {
    const files = await this.host.list(missed).catch(async () => {
      await this.host.run(['mkdir', '-m', '700', missed]).catch(() => {})
      return []
    })
    this.#missedFiles = files.length
    for (const { name } of files) this.#order = Math.max(this.#order, Number(/^(\d+)-/.exec(name)?.[1] ?? 0))
  }

  /**
   * Keeps events in the backlog, and has the gateway hold a copy in case this process ends first.
   * @param {WireEvent[]} events
   * @param {string} name
   */
  async #keepUnsaved(events, name) {
    const isNews = !this.#unsavedAs
    const heldAs = this.#unsavedAs || name
    const overflows = events.length > MAX_UNSAVED
    this.#backlog.unshift(...(overflows ? gapsFor(events) : events))
    this.#unsavedAs = overflows ? name : heldAs
    if (performance.now() >= this.#backOffUntil)
      await this.#post(`/missed/${heldAs}`, { pid: this.pid, events }, GRACE_MS)
    if (!isNews && !overflows) return
    const cause = `it cannot add to ${this.folder}/missed`
    const text = overflows
      ? `dsh-sidecar lost events: ${cause}.`
      : `dsh-sidecar cannot spool: ${cause}. What the daemon has not heard when this run ends may be lost.`
    await Promise.all([this.host.show(text), this.#tellJob(text)])
  }

  async #readSettings() {
    const read = async (/** @type {string} */ name) => JSON.parse(await this.host.read(`${this.folder}/${name}.json`))
    const [shared, projects, pause, root] = await Promise.all([
      read('settings').catch(() => this.#usual),
      read('projects').catch(() => ({})),
      read('pause').catch(() => ({})),
      this.host.root(),
    ])
    this.#usual = { ...shared, ...projects[root] }
    this.#pause = pause
  }

  /** Adds a line to the report that `sidecar exec` reads. @param {string} line */
  async #tellJob(line) {
    if (!this.#report) return
    await this.host.run(['sh', '-c', 'printf "%s\\n" "$1" >> "$2"', 'sh', line, this.#report]).catch(() => {})
  }
}

const randomName = () => Math.random().toString(36).slice(2)

/** Returns one `gap` for each session, to stand for its events. @param {WireEvent[]} events */
function gapsFor(events) {
  /** @type {Map<string, WireEvent>} */
  const gaps = new Map()
  for (const { type, session, turn, at, mono, source, place, lost } of events) {
    const sum = Number(gaps.get(session)?.lost ?? 0) + (type === 'gap' ? Number(lost ?? 0) : 1)
    gaps.delete(session)
    gaps.set(session, { type: 'gap', session, turn, at, mono, source, place, lost: sum })
  }
  return gaps.values()
}
