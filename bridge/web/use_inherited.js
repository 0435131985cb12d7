import { useEffect, useState } from 'react'
import { ask } from './daemon.js'

/** By session. It never changes, so all of a session's cards share one answer. @type {Map<string, Promise<number>>} */
const counts = new Map()

/**
 * How many of a session's events came with it when it was branched. Undefined until that is known.
 * @param {string} session
 * @param {boolean} branched
 */
export function useInherited(session, branched) {
  const [count, setCount] = useState(/** @type {number | undefined} */ (undefined))
  useEffect(() => {
    if (branched) countOf(session).then(setCount)
  }, [session, branched])
  return branched ? count : 0
}

/** @param {string} session */
function countOf(session) {
  const count = counts.get(session) ?? ask('inherited', { session }).then(({ events }) => events)
  counts.set(session, count)
  return count.catch(() => {
    counts.delete(session)
    return 0
  })
}
