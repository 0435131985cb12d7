import { ask } from './daemon.js'
import { useLoaded } from './use_loaded.js'

const RETRIES_MS = [100, 400, 1000]

/** @typedef {import('./answers.js').Results} Results */

/**
 * A query's latest result.
 * @template {keyof Results} Q
 * @param {Q} query
 * @param {object} args
 * @param {object} [options]
 * @param {boolean | ((result?: Results[Q]) => boolean)} [options.follow] Asks again after every poll.
 * @param {(result: Results[Q]) => unknown} [options.whole] A result that fails this may have come too early.
 */
export function useQuery(query, args, { follow = false, whole = () => true } = {}) {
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

  return useLoaded(load, JSON.stringify([query, args]), follow)
}
