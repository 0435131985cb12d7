// Reports dsh's turns, messages, retries and compactions, and warns if they show that a hook was skipped.
import { now } from '../bus/link.js'
import { shorten } from '../digests.js'
import { WholeReply } from './headless.js'
import { STOP_CODE } from './model.js'
import { chargeSearches, noteSearch } from './search.js'

/** @typedef {import('../session.js').Session} Session */

/**
 * @param {import('../dsh.js').Context} ctx
 * @param {import('../index.js').Bridge} bridge
 */
export function watchTurns(ctx, { sessions, warnings }) {
  /** @type {Record<string, ((session: Session, data: any) => void) | undefined>} */
  const handlers = {
    'turn/start'(session, { turn }) {
      if (!Number.isInteger(turn)) throw new TypeError('no turn')
      session.startTurn(turn)
      if (!session.parent && ctx.get('headlessStartup')) session.wholeReply ??= new WholeReply()
    },
    'turn/end'(session, { reason }) {
      const code = shorten(reason?.error?.code ?? '')
      if (code === STOP_CODE) session.endTurn('stopped')
      else session.endTurn(shorten(reason?.kind ?? 'unknown'), session.failure || code)
      if (typeof reason?.kind !== 'string') throw new TypeError('no reason')
    },
    'user/message'(session, { source }) {
      if (typeof source.kind !== 'string') throw new TypeError('no source kind')
      const kind = kindOf(session, source)
      if (!kind) return
      session.clearDenials()
      session.report('message', { kind })
      session.checkpoints.hear(kind)
    },
    'step/end'(session) {
      session.outage = undefined
      chargeSearches(session)
    },
    'web/deepseek-search-llm-request': noteSearch,
    'assistant/message'(session, data) {
      session.wholeReply?.add(data.message.content)
      if (session.running && !session.reply) warnings.unexpected('a model step did not pass llm/stream')
    },
    'tool/result'(session, { message }) {
      // dsh 0.1 has these fields in the message's one block.
      const { toolCallId, isError } = message.toolCallId ? message : message.content[0]
      const asked = session.calls.delete(toolCallId)
      if (!asked && session.running && !isError) warnings.unexpected('a call ran that the bridge was not asked about')
    },
    // A shell may ask for approval in mid-call. That wait is not the command's time.
    'approval/asked'(session, { callId }) {
      session.awaitPerson(1)
      const call = session.calls.get(callId)
      if (call?.started) call.askedAt = now()
    },
    'approval/decided'(session) {
      session.awaitPerson(-1)
      for (const call of session.calls.values()) {
        if (call.askedAt) call.started += now() - call.askedAt
        call.askedAt = 0
      }
    },
    'agent/inbox/spliced': (session) => session.wake(),
    'llm/retry'(session, { retryId }) {
      if (!session.outage || retryId !== session.outage.retryId) session.report('model_retry')
    },
    'compaction/summary'(session) {
      session.baseline = undefined
      session.report('compaction')
    },
  }

  /**
   * What a message is to the daemon. Most messages are dsh's own context, and have no kind.
   * @param {Session} session
   * @param {import('../dsh.js').Message['source']} source
   */
  function kindOf(session, source) {
    // dsh 0.1 names a plugin in a field of its own.
    switch (source.kind === 'plugin' && source.plugin === 'schedule' ? 'schedule' : source.kind) {
      case 'user':
        // A subagent's task has this kind too, but only what is typed in the GUI has a request's id.
        return session.parent && !source.rpcId ? 'task' : 'person'
      case 'user-question-reply':
        return 'person'
      case 'agent-message':
        return session.parent && source.senderSessionId === session.parent ? 'task' : undefined
      case 'schedule':
        return 'schedule'
      case 'goal':
        return 'goal'
    }
  }

  ctx.on(
    'session/event',
    (/** @type {import('../dsh.js').Session} */ session, /** @type {import('../dsh.js').SessionEvent} */ event) => {
      const handle = handlers[event?.type]
      if (handle) warnings.safely(event.type, () => handle(sessions.of(session), event.data))
    },
  )
  // A question, or a plan to approve. Whoever answers it does not pass it on, so this listener has to be the first.
  ctx.on(
    'user-questions/request',
    async (/** @type {{agent?: import('../dsh.js').Agent}} */ request, /** @type {() => unknown} */ next) => {
      const session = sessions.find(request?.agent?.id ?? '')
      session?.awaitPerson(1)
      try {
        return await next()
      } finally {
        session?.awaitPerson(-1)
      }
    },
    { prepend: true },
  )
  ctx.on('session/disposed', (/** @type {import('../dsh.js').Session} */ session) => sessions.forget(session?.id))
}
