// Calls `sidecar ui`, and keeps a view's data fresh.
import { useEffect, useRef, useState } from 'react'
import { say } from './words.js'

/** @typedef {import('./answers.js').Results} Results */

/**
 * @template {keyof Results} Name
 * @param {Name} name
 * @param {object} args
 * @returns {Promise<Results[Name]>}
 */
export async function call(name, args = {}) {
  const response = await fetch(`api/${name}`, { method: 'POST', body: JSON.stringify(args) }).catch(() => undefined)
  if (!response || response.status === 403) throw new Error(say('ended'))
  const answer = await response.json().catch(() => ({ error: say('broken', { status: response.status }) }))
  if (!response.ok) throw new Error(answer.error)
  return answer
}

/**
 * Loads a call's result, again when `version` changes, and every `everyMs` while the page can be seen. The last result
 * for the same arguments stays while the next one loads or fails.
 * @template {keyof Results} Name
 * @param {Name} name
 * @param {object} args
 * @param {{version?: unknown, everyMs?: number}} options
 * @returns {{result?: Results[Name], error?: string, reload: () => void}}
 */
export function useCall(name, args, { version, everyMs } = {}) {
  const key = JSON.stringify([name, args])
  const [answer, setAnswer] = useState(/** @type {{key?: string, result?: Results[Name], error?: string}} */ ({}))
  const again = useRef(() => {})

  useEffect(() => {
    let [ended, loading, stale, timer] = [false, false, false, 0]
    async function load() {
      stale = loading // one load at a time, so that a slow one still ends
      if (loading || ended) return
      loading = true
      clearTimeout(timer)
      const next = await call(name, args).then(
        (result) => ({ result, error: undefined }),
        (error) => ({ error: error.message }),
      )
      loading = false
      if (ended) return
      setAnswer((last) => ({ ...(last.key === key && last), ...next, key }))
      if (stale) load()
      else if (everyMs) timer = window.setTimeout(loadIfSeen, everyMs)
    }
    const loadIfSeen = () => everyMs && !document.hidden && load()
    again.current = load
    load()
    document.addEventListener('visibilitychange', loadIfSeen)
    return () => {
      ended = true
      document.removeEventListener('visibilitychange', loadIfSeen)
    }
  }, [key, everyMs])

  const loaded = useRef(version)
  useEffect(() => {
    if (loaded.current !== version && loaded.current !== undefined) again.current()
    loaded.current = version
  }, [version])
  return { ...(answer.key === key && answer), reload: () => again.current() }
}

/** Runs what a button asks for, one at a time, and keeps why it failed. */
export function useAction() {
  const [state, setState] = useState({ busy: false, error: '' })
  const running = useRef(false)

  /** @param {() => Promise<void>} work */
  async function act(work) {
    if (running.current) return
    running.current = true
    setState({ busy: true, error: '' })
    const error = await work().catch((failure) => failure.message)
    running.current = false
    setState({ busy: false, error: error ?? '' })
  }
  return { ...state, act }
}
