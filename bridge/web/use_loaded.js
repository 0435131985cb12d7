import { useEffect, useState } from 'react'
import { isAway, useDaemon } from './daemon.js'

/**
 * The latest result of `load`, which outlasts a failure. It loads again when the daemon comes back, and after each
 * poll while it has failed.
 * @template T
 * @param {(signal: AbortSignal, earlier?: T) => Promise<T>} load
 * @param {string} key Changes when `load` would ask something else.
 * @param {boolean} follow Loads again after every poll.
 */
export function useLoaded(load, key, follow) {
  const [answer, setAnswer] = useState(/** @type {{result?: T, error?: string}} */ ({}))
  const away = useDaemon(isAway)
  const polls = useDaemon((known) => (follow || answer.error ? known.polls : 0))

  useEffect(() => {
    if (away) return
    const abort = new AbortController()
    load(abort.signal, answer.result).then(
      (result) => abort.signal.aborted || setAnswer({ result }),
      (error) => abort.signal.aborted || setAnswer(({ result }) => ({ result, error: error.message })),
    )
    return () => abort.abort()
  }, [key, away, polls, follow])
  return answer
}
