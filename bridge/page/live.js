// Shares the daemon's present state, which the page asks for once, with every view.
import { createContext, useContext } from 'react'
import { plain } from '../web/language.js'

/**
 * @typedef {object} Live
 * @property {import('./answers.js').Now} [now]
 * @property {string} [version] It changes when a prompt begins, ends or waits, so that what shows the ledger reloads.
 * @property {() => void} reload
 * @property {(text: string) => void} announce Shows a text for a moment, whatever becomes of the row that it is about.
 */

export const LiveContext = createContext(/** @type {Live} */ ({ reload() {}, announce() {} }))

export const useLive = () => useContext(LiveContext)

/** @param {import('./answers.js').Now} [now] */
export function versionOf(now) {
  const states = now?.present?.prompts.map(({ session, prompt, state }) => [session, prompt, isWaiting(state) && state])
  return now && JSON.stringify([states, now.present?.night?.since])
}

/** @param {string} state */
export const isWaiting = (state) => state !== 'model' && state !== 'tool'

/**
 * @param {import('./answers.js').Whose} one
 * @param {import('./answers.js').Whose} other
 */
export const samePrompt = (one, other) => keyOf(one) === keyOf(other)

/** @param {import('./answers.js').Whose} prompt */
export const keyOf = ({ host, session, prompt }) => JSON.stringify([host, session, prompt])

/** Returns a function that gives a harness's title. */
export function useTitles() {
  const titles = useLive().now?.titles ?? {}
  return (/** @type {string} */ harness) => (Object.hasOwn(titles, harness) ? titles[harness] : plain(harness))
}
