import { useEffect, useRef, useState } from 'react'
import { isAway, useDaemon } from './daemon.js'

/**
 * The latest result of `load`, which outlasts a failure. It loads again when the daemon comes back, and after each
 * poll while it has failed.
 * @template T
 * @param {(signal: AbortSignal, earlier?: T) => Promise<T>} load
 * @param {string} key Changes when `load` would ask something else.
 * @param {boolean | ((result?: T) => boolean)} follows Whether to load again after every poll, and once more when it ends.
 */
export function useLoaded(load, key, follows) {
  const [answer, setAnswer] = useState(/** @type {{result?: T, error?: string}} */ ({}))
  const follow = typeof follows === 'function' ? follows(answer.result) : follows
  const away = useDaemon(isAway)
  const polls = useDaemon((known) => (follow || answer.error ? known.polls : 0))
  const underWay = useRef(/** @type {AbortController | undefined} */ (undefined))

  // A poll leaves a load to finish, or one that takes longer than a poll would never end.
  useEffect(
    () => () => {
      underWay.current?.abort()
      underWay.current = undefined
    },
    [key, away, follow],
  )

  useEffect(() => {
    if (away || underWay.current) return
    const own = new AbortController()
    underWay.current = own
    /** @param {Parameters<typeof setAnswer>[0]} next */
    function settle(next) {
      if (own.signal.aborted) return
      underWay.current = undefined
      setAnswer(next)
    }
    load(own.signal, answer.result).then(
      (result) => settle({ result }),
      (error) => settle(({ result }) => ({ result, error: error.message })),
    )
  }, [key, away, follow, polls])
  return answer
}
