import { useEffect, useRef, useState } from 'react'
import { isAway, useDaemon } from './daemon.js'

/** Runs what a button asks for, one at a time. Why it failed is kept until it works, or the daemon comes back. */
export function useAction() {
  const [error, setError] = useState('')
  const busy = useRef(false)
  const away = useDaemon(isAway)
  useEffect(() => {
    if (!away) setError('')
  }, [away])

  /** @param {() => Promise<void>} work */
  async function act(work) {
    if (busy.current) return
    busy.current = true
    try {
      await work()
      setError('')
    } catch (failure) {
      setError(/** @type {Error} */ (failure).message)
    }
    busy.current = false
  }
  return { act, error }
}
