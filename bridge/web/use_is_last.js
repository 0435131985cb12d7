import { useCallback, useSyncExternalStore } from 'react'

/** The cards on the page, by session. @type {Map<string, Set<{turn: number, redraw: () => void}>>} */
const sessions = new Map()

/**
 * Whether this is the session's last card. dsh does not tell a card that.
 * @param {string} session
 * @param {number} turn
 */
export function useIsLast(session, turn) {
  const subscribe = useCallback(
    (/** @type {() => void} */ redraw) => {
      const card = { turn, redraw }
      const cards = sessions.get(session) ?? new Set()
      const before = lastOf(session)
      sessions.set(session, cards.add(card))
      before?.redraw()
      redraw()
      return () => {
        cards.delete(card)
        if (!cards.size) sessions.delete(session)
        lastOf(session)?.redraw()
      }
    },
    [session, turn],
  )
  return useSyncExternalStore(subscribe, () => lastOf(session)?.turn === turn)
}

/** @param {string} session */
function lastOf(session) {
  const cards = [...(sessions.get(session) ?? [])]
  return cards.reduce((last, card) => (card.turn > last.turn ? card : last), cards[0])
}
