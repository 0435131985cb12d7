// A view and its filters are the address's fragment, such as `#/review?since=7d`, so each can be bookmarked.
import { useSyncExternalStore } from 'react'

/** @typedef {Record<string, string | undefined>} Filters */

export const NAMES = /** @type {const} */ (['project', 'model', 'harness'])

/** @param {() => void} changed */
function subscribe(changed) {
  addEventListener('hashchange', changed)
  return () => removeEventListener('hashchange', changed)
}

/** @returns {{view: string, filters: Filters}} */
export function useAddress() {
  const hash = useSyncExternalStore(subscribe, () => location.hash)
  const [, view = '', query] = hash.match(/^#\/(\w+)\??(.*)/) ?? []
  return { view, filters: Object.fromEntries(new URLSearchParams(query)) }
}

/**
 * @param {string} view
 * @param {Filters} filters
 */
export function addressOf(view, filters = {}) {
  const given = Object.entries(filters).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]))
  return `#/${view}${given.length ? `?${new URLSearchParams(given)}` : ''}`
}

/** @param {import('./answers.js').Whose} prompt */
export function addressOfPrompt({ host, session, prompt }) {
  return addressOf('prompt', { host, session, prompt: `${prompt}` })
}
