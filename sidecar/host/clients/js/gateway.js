// Sends events and questions to the gateway over its socket.
// An event stays in the backlog until the daemon has it, or until it is saved in the hook folder's `missed/`.

const FLUSH_MS = 100
/** The gateway's own answer to a missed deadline names the cause better, so it gets this long to arrive. */
const GRACE_MS = 250
/** After a request has timed out, questions fail at once for this long. */
const BACK_OFF_MS = 5000
/** The gateway ends a wait for orders after two seconds. */
const POLL_MS = 4000
const MAX_MISSED_FILES = 20_000
const NOT_RUNNING = '`sidecar run` is not running'

/** @typedef {import('./client.js').WireEvent} WireEvent */
/** @typedef {import('./client.js').Reply} Reply */

export class Gateway {
  /** @type {import('./client.js').Settings} */
  settings = { deadline_ms: 1000, on_failure: 'allow', after_denials: 0, exempt: [], tools: {} }
  job = ''
  /** Why the latest request failed, if it did. */
  fault = ''
  /** @type {WireEvent[]} */
  #backlog = []
  #place = 0
  #pid = 0
  #stamp = 0
  #report = ''
  #backOffUntil = 0
  #warned = false
  #missedFiles = -1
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

  async start() {
    const [[job, report], shell] = await Promise.all([
      this.host.job(),
      this.host.run(['sh', '-c', 'echo $PPID']).catch(() => undefined),
      this.#readSettings(),
    ])
    this.job = job ?? ''
    this.#report = report ?? ''
    this.#pid = Number(shell?.stdout) || 0
    await this.#tellJob('loaded')
  }

  /** Queues an event. It goes with the next question, or soon after. @param {WireEvent} event */
  report(event) {
    this.#place = Math.max(this.#place + 1, Date.now() * 1000)
    this.#backlog.push({ ...event, place: this.#place })
    this.#timer ??= setTimeout(() => this.send(), FLUSH_MS)
  }

  /**
   * Sends the backlog, and a question or a request for a turn's summary line if there is one. It never rejects.
   * @param {{question?: WireEvent, line?: {session: string, turn: number}}} [more]
   * @param {number} [deadline]
   * @returns {Promise<Reply>}
   */
  async send(more = {}, deadline = this.settings.deadline_ms) {
    clearTimeout(this.#timer)
    this.#timer = undefined
    await this.#saving
    const events = [...this.#backlog]
    const began = Date.now()
    const body = { pid: this.#pid, until: began + deadline, events, ...more }
    const reply = began < this.#backOffUntil ? { fault: this.fault } : await this.#post('', body, deadline + GRACE_MS)
    if (reply.stamp === undefined && Date.now() - began >= deadline) this.#backOffUntil = Date.now() + BACK_OFF_MS
    if (reply.stamp && reply.stamp !== this.#stamp) await this.#readSettings()
    this.#stamp = reply.stamp ?? this.#stamp
    this.fault = reply.fault ?? ''
    if (!reply.fault) {
      const last = Number(events.at(-1)?.place ?? 0)
      this.#backlog = this.#backlog.filter((event) => Number(event.place) > last)
      this.#missedFiles = -1
      if (this.#warned) await this.host.show('dsh-sidecar: the daemon answers again.')
      this.#warned = false
      return reply
    }
    if (more.question && !reply.kept) this.report({ ...more.question, expired: true })
    this.#saving = this.#saving.then(() => this.#save())
    await this.#saving
    return reply
  }

  /** Waits for the daemon's orders to this process. Undefined if the gateway is away. */
  async orders() {
    const { orders } = await this.#post('/orders', { pid: this.#pid }, POLL_MS)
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
    const began = Date.now()
    try {
      const [socket, name] = [this.folder.replace(/[^/]*$/, 'socket'), this.folder.split('/').at(-1)]
      const { status, text } = await this.host.post(socket, `/${name}${path}`, JSON.stringify(body), timeoutMs)
      return status === 200 ? JSON.parse(text) : { fault: `the gateway refused the request (HTTP ${status})` }
    } catch {
      const late = Date.now() - began >= timeoutMs - GRACE_MS
      return { fault: late ? `the gateway did not answer within ${timeoutMs - GRACE_MS} ms` : NOT_RUNNING }
    }
  }

  /** Moves the backlog to a file, which the gateway reads when it and the daemon are back. */
  async #save() {
    const events = this.#backlog.splice(0)
    if (!events.length) return
    const file = `${this.folder}/missed/${events[0].place}-${this.#pid}`
    try {
      if (this.#missedFiles < 0) this.#missedFiles = (await this.host.list(`${this.folder}/missed`)).length
      if (this.#missedFiles >= MAX_MISSED_FILES) throw new Error('it is full')
      await this.host.write(`${file}.part`, JSON.stringify({ pid: this.#pid, events }))
      await this.host.rename(`${file}.part`, `${file}.json`)
      this.#missedFiles += 1
    } catch {
      await this.#lose(events)
    }
  }

  /** Keeps one `gap` for each session in place of its events. @param {WireEvent[]} events */
  async #lose(events) {
    /** @type {Map<string, WireEvent>} */
    const gaps = new Map()
    for (const { type, session, turn, at, mono, place, lost } of events) {
      const sum = Number(gaps.get(session)?.lost ?? 0) + (type === 'gap' ? Number(lost ?? 0) : 1)
      gaps.delete(session)
      gaps.set(session, { type: 'gap', session, turn, at, mono, place, lost: sum })
    }
    this.#backlog.unshift(...gaps.values())
    if (events.some((event) => event.lost)) return
    const text = `dsh-sidecar lost events: it cannot add to ${this.folder}/missed.`
    await Promise.all([this.host.show(text), this.#tellJob(text)])
  }

  async #readSettings() {
    const read = async (/** @type {string} */ name) => JSON.parse(await this.host.read(`${this.folder}/${name}.json`))
    const [shared, projects, root] = await Promise.all([
      read('settings').catch(() => this.settings),
      read('projects').catch(() => ({})),
      this.host.root(),
    ])
    this.settings = { ...shared, ...projects[root] }
  }

  /** Adds a line to the report that `sidecar exec` reads. @param {string} line */
  async #tellJob(line) {
    if (!this.#report) return
    await this.host.run(['sh', '-c', 'printf "%s\\n" "$1" >> "$2"', 'sh', line, this.#report]).catch(() => {})
  }
}
