// Guards a model step: asks before it, reports its usage, and tries it again when the provider fails.
import { digest } from './digests.js'
import { mono, pause } from './session.js'

/** @type {Record<string, string | undefined>} */
const FINISHES = { max_tokens: 'max-tokens', tool_use: 'tool-calls' }
/** @type {Record<number, string | undefined>} */
const CODES = { 0: 'TRANSPORT', 401: 'AUTH', 402: 'QUOTA', 403: 'AUTH', 408: 'TIMEOUT', 429: 'RATE_LIMIT' }
/** The chunk that shows an error is the last. Any other is passed on after this long. */
const LAST_CHUNK_MS = 50

/** @typedef {import('./turns.js').Agent} Agent */
/** @typedef {import('./mod.js').Untyped} Untyped */
/** @typedef {{code: string, status: number, retry_after_ms: number}} Failure */

/** How the latest requests to the provider went. A step's result does not say why it failed. */
export class Provider {
  /** @type {Failure | undefined} */
  failure

  /** @param {{status: number, headers: Record<string, string>}} [response] */
  heard({ status, headers } = { status: 0, headers: {} }) {
    const code = CODES[status] ?? (status >= 500 ? 'SERVER' : 'INVALID_REQUEST')
    const after = Math.min(2 ** 40, Math.max(0, Math.round(Number(headers['retry-after']) * 1000) || 0))
    this.failure = status >= 200 && status < 400 ? undefined : { code, status, retry_after_ms: after }
  }
}

/**
 * @param {Agent} agent
 * @param {Provider} provider
 * @param {Untyped} step
 * @param {Untyped} next
 */
export async function* guardStep(agent, provider, step, next) {
  agent.model = step.model
  const since = mono()
  for (;;) {
    const stop = await agent.askStep({ model: step.model, provider: 'anthropic' }, next.signal)
    if (stop) return yield* refuse(agent, step, stop)
    const { result, withheld, failure } = yield* request(agent, provider, step, next)
    agent.failure = failure?.code ?? ''
    const answer = failure && !next.signal.aborted ? await agent.askRetry(failure, since, next.signal) : undefined
    if (answer?.command === 'stop') return yield* refuse(agent, step, answer)
    if (answer?.command !== 'retry') {
      yield* withheld
      return result
    }
    await agent.gateway.host.show(`${answer.text}`)
    await agent.wait(answer.delay_ms ?? 0, next.signal)
    agent.applied(answer, agent.stop || next.signal.aborted ? 'cancelled' : 'applied')
  }
}

/**
 * Makes one request and reports it. The chunk of an error that came before any reply is withheld.
 * @param {Agent} agent
 * @param {Provider} provider
 * @param {Untyped} step
 * @param {Untyped} next
 */
async function* request(agent, provider, step, next) {
  const began = mono()
  const stream = next(step)
  /** @type {number | undefined} */
  let firstChunk
  let spoken = () => {}
  let chars = 0
  /** @type {Untyped} */
  let result
  try {
    let item = await stream.next()
    while (!item.done) {
      const chunk = item.value
      const { failure } = provider
      if (chunk.kind !== 'engine') firstChunk ??= mono() - began
      if (chunk.kind === 'text') agent.speaking ??= new Promise((resolve) => (spoken = () => resolve(undefined)))
      if (chunk.kind === 'stop') result = chunk
      chars += (chunk.text ?? chunk.json ?? '').length
      const following = failure && firstChunk === undefined ? stream.next() : undefined
      const soon = following && (await Promise.race([following, pause(LAST_CHUNK_MS)]))
      if (soon?.done && !soon.value.stopReason) return { result: soon.value, withheld: [chunk], failure }
      yield chunk
      item = await (following ?? stream.next())
    }
    result = item.value
    return { result, withheld: [], failure: undefined }
  } finally {
    const answer = `${result?.answer ?? ''}`
    const finish = result?.stopReason
      ? (FINISHES[result.stopReason] ?? 'stop')
      : next.signal.aborted
        ? 'aborted'
        : 'error'
    agent.reply = { finish, digest: digest(answer), in_call: Boolean(result?.toolUses?.length) }
    // A reply that broke off has no usage, although it is billed.
    const counts = result?.usage
      ? describeUsage(result.usage)
      : { provider: 'anthropic', output: Math.ceil(chars / 4), estimated: firstChunk !== undefined }
    const timing = { ms: mono() - began, first_chunk_ms: firstChunk }
    const model = result?.usage?.model ?? step.model
    agent.report('model_done', { model, finish, ...timing, ...counts, text_chars: answer.trim().length })
    agent.speaking = undefined
    spoken()
  }
}

/**
 * Ends the turn with the stop's text as its reply. No request is made.
 * @param {Agent} agent
 * @param {Untyped} step
 * @param {import('./client.js').Command} stop
 */
function* refuse(agent, { turnId, index }, stop) {
  if (!agent.stop) agent.applied(stop)
  agent.stop = stop
  yield { kind: 'text', index: 0, text: stop.text }
  return { turnId, index, answer: stop.text, toolUses: [], stopReason: 'end_turn', usage: null }
}

/** @param {import('./mod.js').Usage} usage */
export function describeUsage(usage) {
  return {
    provider: 'anthropic',
    input: usage.input_tokens,
    output: usage.output_tokens,
    cache_read: usage.cache_read_input_tokens,
    cache_write: usage.cache_creation_input_tokens,
    cache_write_1h: usage.ephemeral_1h_input_tokens,
  }
}
