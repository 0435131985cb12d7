// Asks the daemon before each model step, and reports time and tokens after each model call.

import { sleep } from '../bus/deadline.js'
import { now } from '../bus/link.js'
import { digest, shorten } from '../digests.js'
import { probes } from './http.js'
import { ModelRequest } from './usage.js'

export const STOP_CODE = 'SIDECAR_STOP'

/** @typedef {import('../dsh.js').Chunk} Chunk */
/** @typedef {import('../dsh.js').StreamOptions} StreamOptions */
/** @typedef {import('../session.js').Session} Session */

/**
 * @param {import('../dsh.js').Context} ctx
 * @param {import('../index.js').Bridge} bridge
 */
export function watchModel(ctx, { link, sessions, warnings }) {
  ctx.on('llm/stream', (/** @type {StreamOptions} */ options, /** @type {() => AsyncIterable<Chunk>} */ next) => {
    const session = warnings.safely('llm/stream', () => sessions.of({ id: options.sessionId ?? 'no-session' }))
    if (!session) return next()
    const outer = enclosingRequest(options)
    return outer ? nested(outer, options, next) : stream(session, options, next)
  })

  /**
   * @param {Session} session
   * @param {StreamOptions} options
   * @param {() => AsyncIterable<Chunk>} next
   * @returns {AsyncGenerator<Chunk>}
   */
  async function* stream(session, options, next) {
    const purpose = options.purpose ?? (session.running ? undefined : 'other')
    const request = new ModelRequest(options)
    const message = purpose ? '' : await reasonToStop(session, request)
    if (message) {
      // Of dsh's ways to end a turn, only this one keeps the person's prompt and shows a reason.
      yield { type: 'finish', reason: { kind: 'error', failure: { message, code: STOP_CODE } } }
      return
    }
    // Cancelled before it was sent.
    if (options.signal?.aborted) return yield* next()
    try {
      yield* follow(request, next)
    } finally {
      warnings.safely('llm/stream', () => report(session, request, purpose))
    }
  }

  /**
   * @param {Session} session
   * @param {ModelRequest} request
   */
  async function reasonToStop(session, request) {
    const { denied, passed } = session.step
    session.deniedSteps = passed ? 0 : session.deniedSteps + Math.min(denied, 1)
    session.step = { denied: 0, passed: 0 }
    if (session.stop) return session.stop.text || 'Stopped by dsh-sidecar.'
    const { verdict, fault } = await askPastHolds(session, request).finally(() => {
      session.held = false
    })
    if (verdict?.command === 'stop') {
      session.applied(verdict)
      return verdict.text || 'Stopped by dsh-sidecar.'
    }
    const { on_failure, after_denials } = session.settings
    if (!fault || on_failure !== 'deny' || !after_denials || session.deniedSteps < after_denials) return ''
    return (
      `Stopped by dsh-sidecar: every tool call in the last ${session.deniedSteps} model steps was denied, because ` +
      `on_failure is deny and ${fault}. Run \`sidecar doctor\`, then send a new message.`
    )
  }

  /**
   * Asks about a step until the answer is not `hold`. Only the daemon or a cancel ends a hold; an outage does not.
   * @param {Session} session
   * @param {ModelRequest} request
   */
  async function askPastHolds(session, { route, options: { signal } }) {
    let answer = await session.ask('step', route, signal)
    let shown = false
    while (answer.verdict?.command === 'hold') {
      const hold = answer.verdict
      // A hold that goes on has no new decision.
      if (!shown || hold.decisions?.length) {
        session.show(hold.text || 'Held by dsh-sidecar.')
        session.applied(hold)
      }
      shown = true
      session.held = true
      do {
        await sleep(hold.delay_ms ?? 0, signal, (end) => {
          session.release = end
        })
        if (signal?.aborted) return {}
        answer = link.fault ? { fault: link.fault } : await session.askQuietly('step', route, signal)
        if (answer.fault) warnOfOutage(session, answer.fault)
      } while (answer.fault)
    }
    return answer
  }

  /**
   * @param {Session} session
   * @param {string} fault
   */
  function warnOfOutage(session, fault) {
    if (session.toldHeldOutage === link.outage) return
    session.toldHeldOutage = link.outage
    session.show(`dsh-sidecar: ${fault}. The step stays held until the daemon is back, or the turn is cancelled.`)
  }

  /**
   * @param {Session} session
   * @param {ModelRequest} request
   * @param {string | undefined} purpose
   */
  function report(session, request, purpose) {
    const { finish, inCall, options } = request
    const visible = request.text.trim()
    const baseline = purpose ? undefined : session.baseline
    const paid = request.paid()
    const [reply] = paid.splice(-1)
    for (const aside of paid) {
      const fields = { purpose: 'other', finish: shorten(aside.finish), ms: aside.ms }
      session.report('model_done', { ...aside.route, ...fields, ...aside.tokens() })
    }
    session.report('model_done', {
      ...reply.route,
      purpose: purpose && shorten(purpose),
      finish: shorten(finish),
      ms: request.ms,
      first_chunk_ms: request.firstChunkMs,
      ...reply.tokens(baseline),
      text_chars: visible.length,
    })
    if (!purpose) {
      session.reply = { finish, inCall, digest: finish === 'max-tokens' && visible ? digest(visible) : 0 }
      if (reply.hasCounts) session.baseline = { messages: reply.options.messages?.length ?? 0, tokens: reply.counted }
    }
    if (typeof options.model !== 'string') throw new TypeError('no model')
    if (!reply.failed && !reply.hasCounts) {
      warnings.unexpected(`a reply of ${reply.route.model} gave no token counts, so its cost is an estimate`)
    }
  }
}

/**
 * The open request whose provider is making this one. A provider that runs a whole session does not forward.
 * @param {StreamOptions} options
 */
function enclosingRequest({ sessionId }) {
  const outer = probes.getStore()
  if (!(outer instanceof ModelRequest) || outer.ms !== undefined) return undefined
  return !sessionId || sessionId === outer.options.sessionId ? outer : undefined
}

/**
 * Follows a request that is part of another. It is no step of its own, and is reported with the other.
 * @param {ModelRequest} outer
 * @param {StreamOptions} options
 * @param {() => AsyncIterable<Chunk>} next
 * @returns {AsyncGenerator<Chunk>}
 */
async function* nested(outer, options, next) {
  const request = new ModelRequest(options)
  outer.inner.push(request)
  yield* follow(request, next)
}

/**
 * Passes a stream on, and runs its provider with the request as the probe.
 * @param {ModelRequest} request
 * @param {() => AsyncIterable<Chunk>} next
 * @returns {AsyncGenerator<Chunk>}
 */
async function* follow(request, next) {
  const chunks = (async function* () {
    yield* next()
  })()
  const pull = () => chunks.next()
  request.started = now()
  try {
    for (let item = await probes.run(request, pull); !item.done; item = await probes.run(request, pull)) {
      request.add(item.value)
      yield item.value
    }
  } finally {
    request.ms = now() - request.started
    await chunks.return()
  }
}
