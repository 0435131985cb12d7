import { ask } from './daemon.js'
import { useLoaded } from './use_loaded.js'

/** @typedef {import('./answers.js').Page} Page */

/**
 * The ledger's first pages, kept up to date.
 * @param {object} selection Arguments of the query `ledger`.
 * @param {number} wanted How many pages.
 */
export function usePages(selection, wanted) {
  /**
   * @param {AbortSignal} signal
   * @param {Page[]} earlier
   */
  async function load(signal, earlier = []) {
    const first = await ask('ledger', { ...selection, totals: true }, signal)
    // A new turn or another time zone shows on the first page, and shifts every later one.
    const pages = JSON.stringify(first) === JSON.stringify(earlier[0]) ? [...earlier] : [first]
    for (let before = pages.at(-1)?.before; before && pages.length < wanted; before = pages.at(-1)?.before) {
      pages.push(await ask('ledger', { ...selection, totals: true, before }, signal))
    }
    return pages
  }
  return useLoaded(load, JSON.stringify([selection, wanted]), true)
}

/** The pages' days, with any that two pages share made one. @param {Page[]} pages */
export function daysOf(pages) {
  /** @type {import('./answers.js').Day[]} */
  const days = []
  for (const day of pages.flatMap((page) => page.days)) {
    const last = days.at(-1)
    if (last?.day === day.day) last.turns.push(...day.turns)
    else days.push({ ...day, turns: [...day.turns] })
  }
  return days
}
