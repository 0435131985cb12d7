import { useEffect, useState } from 'react'
import { ask, isAway, useDaemon } from './daemon.js'

const RETRIES_MS = [100, 400, 1000]

/** @typedef {import('./answers.js').Results} Results */

/**
 * A query's latest result. It is asked again when the daemon comes back, and after each poll while it has failed.
 * @template {keyof Results} Q
 * @param {Q} query
 * @param {object} args
 * @param {object} [options]
 * @param {boolean} [options.follow] Asks again after every poll.
 * @param {(result: Results[Q]) => unknown} [options.whole] A result that fails this may have come too early.
 */
export function useQuery(query, args, { follow = false, whole = () => true } = {}) {
  const [answer, setAnswer] = useState(/** @type {{result?: Results[Q], error?: string}} */ ({}))
  const away = useDaemon(isAway)
  const polls = useDaemon((known) => (follow || answer.error ? known.polls : 0))

  /** @param {AbortSignal} signal */
  async function load(signal) {
    let result = await ask(query, args, signal)
    for (const ms of RETRIES_MS) {
      if (whole(result)) break
      await new Promise((resolve) => setTimeout(resolve, ms))
      result = await ask(query, args, signal)
    }
    return result
  }

  useEffect(() => {
    if (away) return
    const abort = new AbortController()
    load(abort.signal).then(
      (result) => abort.signal.aborted || setAnswer({ result }),
      (error) => abort.signal.aborted || setAnswer(({ result }) => ({ result, error: error.message })),
    )
    return () => abort.abort()
  }, [query, JSON.stringify(args), away, polls])
  return answer
}
