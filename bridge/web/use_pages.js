import { useRef } from 'react'
import { ask } from './daemon.js'
import { refreshPages } from './pages.js'
import { useLoaded } from './use_loaded.js'

/** @typedef {import('./answers.js').Page} Page */

/**
 * The ledger's first pages, kept up to date.
 * @param {{until?: string}} selection Arguments of the query `ledger`.
 * @param {number} wanted How many pages.
 */
export function usePages(selection, wanted) {
  const rounds = useRef(0)

  /**
   * @param {AbortSignal} signal
   * @param {Page[]} earlier
   */
  function load(signal, earlier = []) {
    const read = (/** @type {Page['before'] | undefined} */ before) =>
      ask('ledger', { ...selection, totals: true, before, running: !before && !selection.until }, signal)
    return refreshPages(read, earlier, wanted, rounds.current++)
  }
  return useLoaded(load, JSON.stringify([selection, wanted]), true)
}
