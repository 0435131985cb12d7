// Guards a model step: asks before it, reports its usage, and tries it again when the provider fails.
import { byteSize, digest } from './digests.js'
import { brokeOff } from './requests.js'
import { mono, pause } from './session.js'
import { describeUsage, readAdvisors, tierOf } from './usage.js'

/** @type {Record<string, string | undefined>} */
const FINISHES = { max_tokens: 'max-tokens', tool_use: 'tool-calls' }
/** The chunks that show an error are the last, and come together. Any other is passed on after this long. */
const LAST_CHUNK_MS = 50

/** @typedef {import('./turns.js').Agent} Agent */
/** @typedef {import('./turns.js').Turns} Turns */
/** @typedef {import('./mod.js').Untyped} Untyped */
/** @typedef {{began: number, firstChunk?: number, bytes: number, result?: Untyped, withheld: Untyped[]}} Reply */

/**
 * @param {Turns} turns
 * @param {Agent} agent
 * @param {Untyped} step
 * @param {Untyped} next
 */
export async function* guardStep(turns, agent, step, next) {
  agent.model = step.model
  const since = mono()
  for (;;) {
    await agent.charging
    const stop = await agent.askStep({ model: step.model, provider: turns.provider }, next.signal)
    if (stop) return yield* refuse(turns, agent, step, stop, next)
    const { result, withheld, fault } = yield* request(turns, agent, step, next)
    agent.failure = fault?.failure.code ?? ''
    // At a usage limit that we do not wait out, the terminal arms a resume of its own.
    const failure = fault && { ...fault.failure, resumes_itself: fault.atLimit && !(await turns.host.isHeadless()) }
    const answer = failure && !next.signal.aborted ? await agent.askRetry(failure, since, next.signal) : undefined
    if (answer?.command === 'stop' && !agent.stop) {
      await turns.host.show(`${answer.text}`)
      agent.applied(answer)
      agent.stop = answer
    }
    if (answer?.command !== 'retry') {
      yield* withheld // the provider's own error fails the turn, as it does with no mod
      return result
    }
    await turns.host.show(`${answer.text}`)
    await agent.wait(answer.delay_ms ?? 0, next.signal)
    agent.applied(answer, agent.stop || next.signal.aborted ? 'cancelled' : 'applied')
  }
}

/**
 * Makes one request and reports it. If it fails, the chunks that show the error are withheld.
 * @param {Turns} turns
 * @param {Agent} agent
 * @param {Untyped} step
 * @param {Untyped} next
 */
async function* request(turns, agent, step, next) {
  /** @type {Reply} */
  const reply = { began: mono(), bytes: 0, withheld: [] }
  agent.heardWindows = false
  const endStep = turns.requests.beginStep()
  let spoken = () => {}
  /** @type {import('./mod.js').RequestRecord | undefined} */
  let record
  try {
    yield* passOn(next(step), reply, () => {
      agent.speaking ??= new Promise((resolve) => (spoken = () => resolve(undefined)))
    })
    const { usage } = reply.result
    if (usage || !next.signal.aborted) record = await turns.requests.claim(step.agentId, usage)
    if (usage && !agent.heardWindows) await turns.hearNoWindows(agent)
  } finally {
    endStep()
    await report(turns, agent, step, reply, record, next.signal.aborted)
    agent.speaking = undefined
    spoken()
  }
  // After a whole tool call, Claude Code goes on by itself.
  const failed = record && (record.error !== undefined || (brokeOff(record) && !reply.result.toolUses.length))
  const fault = record && failed && !next.signal.aborted ? turns.requests.faultOf(record) : undefined
  return { result: reply.result, withheld: reply.withheld, fault }
}

/**
 * Yields a stream's chunks, other than the last ones if it has no proper end, and fills in `reply`.
 * @param {AsyncGenerator<Untyped, Untyped>} stream
 * @param {Reply} reply
 * @param {() => void} onText
 */
async function* passOn(stream, reply, onText) {
  let item = await stream.next()
  while (!item.done) {
    const chunk = item.value
    if (chunk.kind !== 'engine') reply.firstChunk ??= mono() - reply.began
    if (chunk.kind === 'text') onText()
    if (chunk.kind === 'stop') reply.result = chunk
    reply.bytes += byteSize(chunk.text ?? chunk.json ?? '')
    reply.withheld.push(chunk)
    const following = chunk.kind === 'engine' && !reply.result ? stream.next() : undefined
    if (!following || !(await Promise.race([following, pause(LAST_CHUNK_MS)]))) yield* reply.withheld.splice(0)
    item = await (following ?? stream.next())
  }
  reply.result = item.value
}

/**
 * @param {Turns} turns
 * @param {Agent} agent
 * @param {Untyped} step
 * @param {Reply} reply
 * @param {import('./mod.js').RequestRecord | undefined} record
 * @param {boolean} aborted
 */
async function report(turns, agent, step, { began, firstChunk, bytes, result }, record, aborted) {
  const { usage, stopReason, serverToolUses = [] } = result ?? {}
  const answer = `${result?.answer ?? ''}`
  const whole = stopReason && (!brokeOff(record) || result.toolUses?.length)
  const finish = whole ? (FINISHES[stopReason] ?? 'stop') : aborted ? 'aborted' : 'error'
  const model = usage?.model ?? step.model
  agent.reply = { finish, digest: digest(answer), in_call: Boolean(result?.toolUses?.length) }
  const fields = { model, provider: turns.provider, finish, ms: mono() - began, first_chunk_ms: firstChunk }
  if (!usage) {
    // A reply that broke off has no usage, although it is billed. It has read at least what the one before it did.
    const counts = firstChunk === undefined ? {} : { ...agent.context, output: Math.ceil(bytes / 4), estimated: true }
    return agent.report('model_done', { ...fields, ...counts })
  }
  const counts = describeUsage(usage)
  agent.context = { input: counts.input, cache_read: counts.cache_read + counts.cache_write }
  // Claude Code prices the model that it asked for, and a gateway may have answered with another.
  const trusted = (record || !turns.requests.recorded) && model.startsWith('claude')
  const cost = trusted ? await turns.ownCost.take(record) : 0
  const advisor = serverToolUses.find((/** @type {Untyped} */ use) => use.name === 'advisor')
  const apart = advisor && (await turns.host.exists(turns.transcript).catch(() => false))
  const streamed = brokeOff(record) && { output: Math.max(counts.output, Math.ceil(bytes / 4)), estimated: true }
  const billed = { ...counts, ...streamed, tier: tierOf(record), stated_cost: apart ? 0 : cost }
  agent.report('model_done', { ...fields, ...billed, text_chars: answer.trim().length })
  if (apart) agent.charging = chargeAdvisors(turns, agent, advisor.id, cost)
}

/**
 * Charges a reply's advisors under their own models. If the transcript fails, the whole reply's cost stands for them.
 * @param {Turns} turns
 * @param {Agent} agent
 * @param {string} id
 * @param {number} cost
 */
async function chargeAdvisors(turns, agent, id, cost) {
  const advisors = await readAdvisors(turns.host, turns.transcript, id).catch(() => [])
  const fields = { provider: turns.provider, purpose: 'advisor', model: agent.model }
  for (const usage of advisors)
    agent.report('model_done', { ...fields, model: usage.model ?? agent.model, ...describeUsage(usage) })
  if (!advisors.length) agent.report('model_done', { ...fields, stated_cost: cost, estimated: true })
}

/**
 * Ends the turn with the stop's text as its reply. No request reaches the provider.
 * A headless run fails only after a request has failed, so there it is the `http.fetch` hook that refuses.
 * @param {Turns} turns
 * @param {Agent} agent
 * @param {Untyped} step
 * @param {import('./client.js').Command} stop
 * @param {Untyped} next
 */
async function* refuse(turns, agent, step, stop, next) {
  if (!agent.stop) agent.applied(stop)
  agent.stop = stop
  if (!agent.parent && turns.requests.intercepted && (await turns.host.isHeadless())) return yield* next(step)
  yield { kind: 'text', index: 0, text: stop.text }
  return {
    turnId: step.turnId,
    index: step.index,
    answer: stop.text,
    toolUses: [],
    stopReason: 'end_turn',
    usage: null,
  }
}
