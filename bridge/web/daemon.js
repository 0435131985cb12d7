// Queries the daemon for the page, and shares its health and settings among the cards and the Ledger.
import { useEffect, useSyncExternalStore } from 'react'

const POLL_MS = 3000
// The bridge refuses a 65th open query, and a browser gives this page six connections, dsh's own included.
const MAX_OPEN = 2

/** @typedef {import('./answers.js').Results} Results */
/**
 * @typedef {object} Known
 * @property {import('./answers.js').Health} [health]
 * @property {Record<string, import('./answers.js').InForce | undefined>} inForce By session.
 * @property {string} error Why the latest poll failed.
 * @property {number} polls How many polls have been answered. A view that follows the ledger loads again on each.
 */

/** @type {Known} */
let known = { inForce: {}, error: '', polls: 0 }
/** @type {Set<() => void>} */
const listeners = new Set()
/** How many components show what is in force, by session. @type {Map<string, number>} */
const watched = new Map()
/** @type {(() => void)[]} */
const waiting = []
let open = 0
let polling = false
let asked = 0

/**
 * The result, or an error that says why there is none.
 * @template {keyof Results} Q
 * @param {Q} query
 * @param {object} args
 * @param {AbortSignal} [signal]
 * @returns {Promise<Results[Q]>}
 */
export async function ask(query, args, signal) {
  if (open < MAX_OPEN) open += 1
  else await new Promise((resolve) => waiting.push(() => resolve(undefined)))
  try {
    const body = JSON.stringify({ query, args })
    const headers = { 'content-type': 'application/json' }
    const response = await fetch('api/sidecar', { method: 'POST', headers, body, signal })
    if (!response.ok) throw new Error(`dsh answered HTTP ${response.status}`)
    const { result, error, health } = await response.json()
    if (JSON.stringify(health) !== JSON.stringify(known.health)) learn({ health })
    if (error) throw new Error(error)
    return result
  } finally {
    // Last in, first out: the newest card and a click go before the rest of a long session.
    const next = waiting.pop()
    if (next) next()
    else open -= 1
  }
}

/** Reads what is in force, which a terminal or another window may have changed. */
export async function refresh() {
  const own = ++asked
  const news = await Promise.all([...watched.keys()].map(readInForce)).then(
    (entries) => ({ inForce: Object.fromEntries(entries), error: '', polls: known.polls + 1 }),
    (error) => ({ error: error.message }),
  )
  if (own === asked) learn(news)
}

/**
 * @template T
 * @param {(known: Known) => T} select A component is drawn again only when this changes.
 */
export function useDaemon(select) {
  return useSyncExternalStore(subscribe, () => select(known))
}

/**
 * What is in force for a session. The page polls for as long as any component asks this.
 * @param {string} session
 */
export function useInForce(session) {
  useEffect(() => watch(session), [session])
  return useDaemon((all) => all.inForce[session])
}

/** @param {Known} known */
export function isAway({ health, error }) {
  return Boolean(health?.away || error)
}

/** @param {string} session */
async function readInForce(session) {
  const [latest, earlier] = [await ask('in_force', { session }), known.inForce[session]]
  // An equal answer keeps its identity, so that a poll redraws no card.
  return [session, JSON.stringify(latest) === JSON.stringify(earlier) ? earlier : latest]
}

/** @param {string} session */
function watch(session) {
  const watchers = watched.get(session) ?? 0
  watched.set(session, watchers + 1)
  if (!polling) poll()
  else if (!watchers) refresh()
  return () => {
    const left = (watched.get(session) ?? 1) - 1
    if (left) watched.set(session, left)
    else watched.delete(session)
  }
}

/** @param {Partial<Known>} news */
function learn(news) {
  known = { ...known, ...news }
  for (const listener of listeners) listener()
}

/** @param {() => void} listener */
function subscribe(listener) {
  listeners.add(listener)
  return () => listeners.delete(listener)
}

async function poll() {
  polling = true
  while (watched.size) {
    if (!document.hidden) await refresh()
    await new Promise((resolve) => setTimeout(resolve, POLL_MS))
  }
  polling = false
}
