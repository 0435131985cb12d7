// What a model request used: dsh's counts where it gives them, and an estimate where it does not.
import { now } from '../bus/link.js'
import { shorten } from '../digests.js'

/** dsh's own meter takes four characters, which is the same for English and far too many for Chinese. */
const BYTES_PER_TOKEN = 4
/** The failures that can follow a provider's acceptance of a request. */
const BROKEN = new Set(['TRANSPORT', 'TIMEOUT', 'STREAM_CLOSED', 'MALFORMED_RESPONSE', 'EMPTY_RESPONSE'])

/** @typedef {import('../dsh.js').Chunk} Chunk */
/** @typedef {{input: number, output: number, cache_read: number, cache_write: number, estimated?: true}} Tokens */
/** @typedef {{messages: number, tokens: Tokens}} Baseline A session's last step that dsh gave counts for. */

/** One pass through `llm/stream`, gathered from its chunks. */
export class ModelRequest {
  started = now()
  /** Set once its stream has ended. @type {number | undefined} */
  ms
  /** @type {number | undefined} */
  firstChunkMs
  text = ''
  finish = 'aborted'
  inCall = false
  /** @type {import('./http.js').Probe['answer']} */
  answer
  /** The requests that its provider made through `llm/stream` in turn. @type {ModelRequest[]} */
  inner = []
  /** @type {Chunk['usage']} */
  #usage
  #code = ''
  #bytes = 0

  /** @param {import('../dsh.js').StreamOptions} options */
  constructor(options) {
    this.options = options
  }

  /** @param {Chunk} chunk */
  add(chunk) {
    if (chunk?.type === 'usage') this.#usage = chunk.usage
    else if (chunk?.type === 'finish') {
      this.finish = chunk.reason?.kind ?? 'unknown'
      this.#code = chunk.reason?.failure?.code ?? ''
    } else {
      this.firstChunkMs ??= now() - this.started
      this.#bytes += Buffer.byteLength(String(chunk?.text ?? chunk?.argumentsDelta ?? ''))
      if (chunk?.type === 'text-delta') this.text += chunk.text ?? ''
      if (chunk?.type === 'block-start') this.inCall ||= chunk.blockType === 'tool-call'
    }
  }

  get failed() {
    return this.finish === 'error' || this.finish === 'aborted'
  }

  /** The counts that dsh gave. Some providers give zeros for a request that failed. @returns {Tokens} */
  get counted() {
    return {
      input: count(this.#usage?.inputTokens),
      output: count(this.#usage?.outputTokens),
      cache_read: count(this.#usage?.cacheReadTokens),
      cache_write: count(this.#usage?.cacheWriteTokens),
    }
  }

  get hasCounts() {
    return this.failed ? Object.values(this.counted).some(Boolean) : typeof this.#usage?.outputTokens === 'number'
  }

  /**
   * The requests that reached a provider. The last one is the reply's. A provider that passes on another's reply, or
   * the sum of several, made none of its own.
   * @returns {ModelRequest[]}
   */
  paid() {
    const inner = this.inner.flatMap((request) => request.paid())
    const outputs = inner.map((request) => request.counted.output)
    const sum = outputs.reduce((a, b) => a + b, 0)
    const forwarded = inner.length && (!this.hasCounts || [sum, ...outputs].includes(this.counted.output))
    return forwarded ? inner : [...inner, this]
  }

  /**
   * @param {Baseline} [baseline]
   * @returns {Tokens}
   */
  tokens(baseline) {
    if (this.hasCounts || !this.#wasTaken()) return this.counted
    const { messages = [], system, tools } = this.options
    const known = baseline && baseline.messages <= messages.length ? baseline : undefined
    const added = messages.slice(known?.messages).map((message) => message.content)
    const { input, cache_read, cache_write } = known?.tokens ?? this.counted
    const addedBytes = Buffer.byteLength(JSON.stringify(known ? added : [system, tools, added]))
    return {
      input: count(input + cache_write + addedBytes / BYTES_PER_TOKEN),
      output: count(Math.ceil(this.#bytes / BYTES_PER_TOKEN)),
      cache_read,
      cache_write: 0,
      estimated: true,
    }
  }

  /** The fields of `model_done` that say what was asked for. */
  get route() {
    return { model: shorten(this.options.model), provider: shorten(this.options.provider ?? '') }
  }

  #wasTaken() {
    if (!this.failed || this.firstChunkMs !== undefined) return true
    return this.finish === 'aborted' ? this.answer !== 'refused' : this.answer === 'accepted' && BROKEN.has(this.#code)
  }
}

/** A number from dsh, as a whole one that the daemon accepts. @param {unknown} value */
export function count(value) {
  return typeof value === 'number' && value > 0 ? Math.min(Math.round(value), 2 ** 32) : 0
}
