// Carries out the daemon's orders: end a turn at once, or ask again about a held step.

/**
 * @param {import('../dsh.js').Context} ctx
 * @param {import('../index.js').Bridge} bridge
 */
export function obeyOrders(ctx, { link, sessions, warnings }) {
  link.onOrder = (order) => warnings.safely('an order', () => obey(order))

  /** @param {import('../wire.js').Order} order */
  function obey({ order, session: id, turn, text, decisions }) {
    const session = sessions.find(id)
    if (!session?.running || session.turn !== turn) return
    if (order === 'wake') return session.release()
    // A cancel is repeated until the turn has ended.
    if (order !== 'cancel' || session.cancelled) return
    const reason = text || 'Stopped by dsh-sidecar.'
    session.cancelled = true
    session.applied({ command: 'stop', decisions })
    // dsh shows no reason for a cancel. It pauses a goal whose round is cancelled.
    session.show(reason)
    ctx.get('agents').get(id).cancel({ kind: 'hook', reason }, { keepInbox: true })
  }
}
