// Has one session's prompts and calls recorded in checkpoints. The work is done by `host/workspace/recorder.py`.

/** A call that has waited this long since its checkpoint gets a new one, since a person may have edited meanwhile. */
const STALE_MS = 500
const MAX_TOLD = 64

/** @typedef {Record<string, unknown>} Fields */
/** @typedef {{saved?: boolean, only_reads?: boolean, losses?: Fields[], changes?: Fields[], tell?: string[]}} Recorded */
/** @typedef {{request: Fields, at: number, losses?: Fields[]}} Checkpoint */
/** @typedef {{checkpoints?: {enabled?: boolean} | null, tools: Record<string, {text?: string[], writer?: object}>}} Settings */
/**
 * @typedef {object} Owner What the session provides.
 * @property {() => Settings} settings
 * @property {() => Fields} identity Its `session`, `root` and `workspace`.
 * @property {(request: Fields) => Promise<Recorded>} record Rejects if the recorder cannot be reached.
 * @property {(changes: Fields) => void} report
 * @property {(text: string) => unknown} show
 */

/** No method rejects. */
export class Checkpoints {
  /** Settles once all that nobody waits for is recorded. @type {Promise<unknown>} */
  settled = Promise.resolve()
  #active = false
  #queued = 0
  /** @type {Set<string>} */
  #told = new Set()
  #owner

  /** @param {Owner} owner */
  constructor(owner) {
    this.#owner = owner
  }

  /** Takes a `message` event, which may begin a prompt. @param {unknown} kind */
  hear(kind) {
    if (kind !== 'person' && kind !== 'schedule') return
    this.#active = true
    this.#queue({ op: 'prompt' })
  }

  endTurn() {
    if (this.#active) this.#queue({ op: 'end' })
    this.#active = false
  }

  /**
   * Saves what a call may change. Returns nothing, at once, for a tool that changes no file.
   * @param {{call: string, tool: string, input: any, cwd?: string}} use
   * @param {AbortSignal} [signal]
   * @returns {Promise<Checkpoint | undefined>}
   */
  async before({ call, tool, input, cwd }, signal) {
    const described = this.#describe(tool, input)
    if (!described) return undefined
    const request = { op: 'before', call, cwd, ...described }
    this.#active = true
    const { saved, losses } = await unlessAborted(this.#save(request), signal)
    return saved || losses ? { request, at: performance.now(), losses } : undefined
  }

  /** Describes a call to a shell, which may turn out only to read. @param {{tool: string, input: any}} use */
  commandOf({ tool, input }) {
    const described = this.#describe(tool, input)
    return described?.writer.kind === 'shell' ? described : undefined
  }

  /** Call it as the tool starts, after any hold or approval. @param {Checkpoint} [checkpoint] */
  async refresh(checkpoint) {
    if (checkpoint && performance.now() - checkpoint.at > STALE_MS)
      await this.#send({ ...checkpoint.request, again: true })
  }

  /**
   * Records what a call has changed. Call it before the call's end is reported.
   * @param {Checkpoint | undefined} checkpoint
   * @param {boolean} background The harness has moved the command to the background.
   */
  async after(checkpoint, background) {
    if (checkpoint) await this.#send({ op: 'after', call: checkpoint.request.call, background })
  }

  /** Forgets a call that did not run. @param {Checkpoint} [checkpoint] */
  cancel(checkpoint) {
    if (checkpoint) this.#queue({ op: 'cancel', call: checkpoint.request.call })
  }

  /**
   * Returns what the recorder needs to know of a call, or nothing if its tool changes no file.
   * @param {string} tool
   * @param {any} input
   * @returns {{writer: {kind?: string}, text: Fields} | undefined}
   */
  #describe(tool, input) {
    const { tools } = this.#owner.settings()
    const fields = Object.hasOwn(tools, tool) ? tools[tool] : undefined
    // An MCP server's tool that the settings do not describe may write anywhere.
    const writer = fields ? fields.writer : tool.startsWith('mcp__') && {}
    if (!writer) return undefined
    const named = (fields?.text ?? []).filter((name) => ['string', 'boolean'].includes(typeof input?.[name]))
    const text = Object.fromEntries(named.map((name) => [name, input[name]?.toWellFormed?.() ?? input[name]]))
    return { writer, text }
  }

  /** Takes a checkpoint after what is queued, which a command that only reads does not wait for. @param {Fields} request */
  async #save(request) {
    if (this.#queued && (await this.#send({ ...request, op: 'classify' })).only_reads) return {}
    await this.settled
    return this.#send(request)
  }

  /** Sends a request that only the session's next checkpoint waits for. @param {Fields} request */
  #queue(request) {
    this.#queued += 1
    this.settled = this.settled.then(async () => {
      await this.#send(request)
      this.#queued -= 1
    })
  }

  /**
   * @param {Fields} request
   * @returns {Promise<Recorded>}
   */
  async #send(request) {
    const owner = this.#owner
    const settings = owner.settings().checkpoints
    if (settings?.enabled === undefined) return {}
    /** @type {Recorded} */
    const recorded = await owner.record({ ...owner.identity(), settings, ...request }).catch(tellOfFailure)
    for (const changes of recorded.changes ?? []) owner.report(changes)
    for (const text of recorded.tell ?? []) {
      if (this.#told.has(text)) continue
      if (this.#told.size < MAX_TOLD) this.#told.add(text)
      await Promise.resolve(owner.show(text)).catch(() => {})
    }
    return recorded
  }
}

const BROKEN =
  'dsh-sidecar cannot take checkpoints, so `sidecar undo` will miss changes: its recorder did not answer. Run `sidecar setup` again.'

/**
 * A harness may abort the requests of a call that is interrupted. That loses nothing: the turn's end settles the call.
 * @param {unknown} error
 * @returns {Recorded}
 */
function tellOfFailure(error) {
  return /\baborted$/.test(`${error}`) ? {} : { tell: [BROKEN] }
}

/**
 * @param {Promise<Recorded>} work
 * @param {AbortSignal} [signal]
 * @returns {Promise<Recorded>}
 */
function unlessAborted(work, signal) {
  return new Promise((resolve) => {
    const giveUp = () => resolve({ saved: true })
    signal?.addEventListener('abort', giveUp)
    work.then(resolve).finally(() => signal?.removeEventListener('abort', giveUp))
  })
}
