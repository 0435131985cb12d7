// A model call: the question before a step, and the report of time and tokens after it.
import { now } from '../bus/link.js'
import { digest, shorten } from '../digests.js'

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
    return session ? stream(session, options, next) : next()
  })

  /**
   * @param {Session} session
   * @param {StreamOptions} options
   * @param {() => AsyncIterable<Chunk>} next
   * @returns {AsyncGenerator<Chunk>}
   */
  async function* stream(session, options, next) {
    const purpose = options.purpose ?? (session.running ? undefined : 'other')
    const message = purpose ? '' : await reasonToStop(session, options)
    if (message) {
      // Of dsh's ways to end a turn, only this one keeps the person's prompt and shows a reason.
      yield { type: 'finish', reason: { kind: 'error', failure: { message, code: STOP_CODE } } }
      return
    }
    const reply = new ModelReply()
    try {
      for await (const chunk of next()) {
        reply.add(chunk)
        yield chunk
      }
    } finally {
      warnings.safely('llm/stream', () => report(session, options, purpose, reply))
    }
  }

  /**
   * @param {Session} session
   * @param {StreamOptions} options
   */
  async function reasonToStop(session, { model, signal }) {
    const { denied, passed } = session.step
    session.deniedSteps = passed ? 0 : session.deniedSteps + Math.min(denied, 1)
    session.step = { denied: 0, passed: 0 }
    if (session.stop) return session.stop.text || 'Stopped by dsh-sidecar.'
    const { verdict, fault } = await session.ask('step', { model: shorten(model) }, signal)
    if (verdict?.command === 'stop') {
      session.applied(verdict)
      return verdict.text || 'Stopped by dsh-sidecar.'
    }
    const { on_failure, after_denials } = link.settings
    if (!fault || on_failure !== 'deny' || !after_denials || session.deniedSteps < after_denials) return ''
    return (
      `Stopped by dsh-sidecar: every tool call in the last ${session.deniedSteps} model steps was denied, because ` +
      `on_failure is deny and ${fault}. Run \`sidecar doctor\`, then send a new message.`
    )
  }

  /**
   * @param {Session} session
   * @param {StreamOptions} options
   * @param {string | undefined} purpose
   * @param {ModelReply} reply
   */
  function report(session, { model, provider }, purpose, { started, firstChunkMs, text, usage, finish, inCall }) {
    const visible = text.trim()
    if (!purpose) session.reply = { finish, inCall, digest: finish === 'max-tokens' && visible ? digest(visible) : 0 }
    session.report('model_done', {
      model: shorten(model),
      provider: shorten(provider ?? ''),
      purpose: purpose && shorten(purpose),
      finish: shorten(finish),
      ms: now() - started,
      first_chunk_ms: firstChunkMs,
      input: count(usage?.inputTokens),
      output: count(usage?.outputTokens),
      cache_read: count(usage?.cacheReadTokens),
      cache_write: count(usage?.cacheWriteTokens),
      text_chars: visible.length,
    })
    if (typeof model !== 'string') throw new TypeError('no model')
    if (finish !== 'error' && finish !== 'aborted' && typeof usage?.outputTokens !== 'number') {
      warnings.unexpected(`a reply of ${shorten(model)} gave no token counts, so spend caps cannot count it`)
    }
  }
}

/** A model's reply, gathered from its chunks. */
class ModelReply {
  started = now()
  /** @type {number | undefined} */
  firstChunkMs
  text = ''
  /** @type {Chunk['usage']} */
  usage
  finish = 'aborted'
  inCall = false

  /** @param {Chunk} chunk */
  add(chunk) {
    if (chunk?.type !== 'finish') this.firstChunkMs ??= now() - this.started
    if (chunk?.type === 'text-delta') this.text += chunk.text ?? ''
    else if (chunk?.type === 'block-start') this.inCall ||= chunk.blockType === 'tool-call'
    else if (chunk?.type === 'usage') this.usage = chunk.usage
    else if (chunk?.type === 'finish') this.finish = chunk.reason?.kind ?? 'unknown'
  }
}

/** @param {unknown} tokens */
function count(tokens) {
  return typeof tokens === 'number' && tokens > 0 ? Math.min(Math.round(tokens), 2 ** 32) : 0
}
