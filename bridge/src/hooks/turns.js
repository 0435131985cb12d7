// dsh's session events: turns, people's messages, retries and compactions. They also show when a hook was passed by.
import { now } from '../bus/link.js'
import { shorten } from '../digests.js'
import { STOP_CODE } from './model.js'

/** @type {Record<string, string | undefined>} */
const MESSAGE_KINDS = { user: 'person', goal: 'goal' }

/**
 * @param {import('../dsh.js').Context} ctx
 * @param {import('../index.js').Bridge} bridge
 */
export function watchTurns(ctx, { sessions, warnings }) {
  /** @type {Record<string, ((session: import('../session.js').Session, data: any) => void) | undefined>} */
  const handlers = {
    'turn/start'(session, { turn }) {
      if (!Number.isInteger(turn)) throw new TypeError('no turn')
      session.startTurn(turn)
    },
    'turn/end'(session, { reason }) {
      session.endTurn(reason?.error?.code === STOP_CODE ? 'stopped' : shorten(reason?.kind ?? 'unknown'))
      if (typeof reason?.kind !== 'string') throw new TypeError('no reason')
    },
    'user/message'(session, { source }) {
      if (typeof source.kind !== 'string') throw new TypeError('no source kind')
      if (!Object.hasOwn(MESSAGE_KINDS, source.kind)) return
      session.clearDenials()
      session.report('message', { kind: MESSAGE_KINDS[source.kind] })
    },
    'assistant/message'(session) {
      if (session.running && !session.reply) warnings.unexpected('a model step did not pass llm/stream')
    },
    'tool/result'(session, { message }) {
      const asked = session.calls.delete(message.toolCallId)
      if (!asked && session.running && !message.isError)
        warnings.unexpected('a call ran that the bridge was not asked about')
    },
    // A shell may ask for approval in mid-call. That wait is not the command's time.
    'approval/asked'(session, { callId }) {
      const call = session.calls.get(callId)
      if (call?.started) call.askedAt = now()
    },
    'approval/decided'(session) {
      for (const call of session.calls.values()) {
        if (call.askedAt) call.started += now() - call.askedAt
        call.askedAt = 0
      }
    },
    'agent/inbox/spliced': (session) => session.wake(),
    'llm/retry': (session) => session.report('model_retry'),
    'compaction/summary': (session) => session.report('compaction'),
  }

  ctx.on(
    'session/event',
    (/** @type {import('../dsh.js').Session} */ session, /** @type {import('../dsh.js').SessionEvent} */ event) => {
      const handle = handlers[event?.type]
      if (handle) warnings.safely(event.type, () => handle(sessions.of(session), event.data))
    },
  )
  ctx.on('session/disposed', (/** @type {import('../dsh.js').Session} */ session) => sessions.forget(session?.id))
}
