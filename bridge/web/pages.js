// Keeps the Ledger's pages up to date, and joins them into days.

/** @typedef {import('./answers.js').Page} Page */

/**
 * Returns the first pages as they are now. It reads the first and one older page, a different one in each round, since
 * an import or a mended record can change any. If either has changed, all are read again.
 * @param {(before?: Page['before']) => Promise<Page>} read
 * @param {Page[]} earlier
 * @param {number} wanted How many pages.
 * @param {number} round
 */
export async function refreshPages(read, earlier, wanted, round) {
  const first = await read()
  let pages = same(first, earlier[0]) ? [first, ...earlier.slice(1)] : [first]
  if (pages.length > 1) {
    const place = pages.length - 1 - (round % (pages.length - 1))
    const page = await read(pages[place - 1].before)
    if (!same(page, pages[place])) pages = [first]
  }
  for (let before = pages.at(-1)?.before; before && pages.length < wanted; before = pages.at(-1)?.before) {
    pages.push(await read(before))
  }
  return pages
}

/**
 * Whether two pages have the same ended turns.
 * @param {Page} one
 * @param {Page} [other]
 */
function same(one, other) {
  return JSON.stringify({ ...one, running: 0 }) === JSON.stringify({ ...other, running: 0 })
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
