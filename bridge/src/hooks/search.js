// Charges web searches. Each is a paid model request outside `llm/stream`, and dsh gives no usage for it.
import { shorten } from '../digests.js'
import { probes } from './http.js'

/** The means of 1,660 searches on one bill. docs/reports.md names the source. */
const TOKENS = { input: 4740, cache_read: 1760, output: 860, estimated: true }

/** @typedef {import('./http.js').Probe & {model: string}} Search */

/**
 * Notes a search as dsh logs it. dsh sends the request next, in the same asynchronous context.
 * @param {import('../session.js').Session} session
 * @param {{body: {model: string}}} request
 */
export function noteSearch(session, { body }) {
  /** @type {Search} */
  const search = { model: shorten(body.model) }
  session.searches.push(search)
  probes.enterWith(search)
}

/**
 * Charges a step's searches, other than those that the provider refused.
 * @param {import('../session.js').Session} session
 */
export function chargeSearches(session) {
  for (const { model, answer } of session.searches.splice(0)) {
    if (answer === 'refused') continue
    session.report('model_done', { model, provider: 'deepseek-official', purpose: 'web-search', ...TOKENS })
  }
}
