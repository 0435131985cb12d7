// Timers and waits that end at a deadline or a cancel.
const BLOCKED_MS = 20

/**
 * Calls `expire` after `ms`, and returns a function that calls that off.
 * A timer that fires late means that dsh kept the event loop busy. The answer may be in the socket by then,
 * so the socket is read first, and a little of the time that was taken from the daemon is given back.
 * @param {number} ms
 * @param {() => void} expire
 */
export function deadline(ms, expire) {
  const due = performance.now() + ms
  let off = false
  const fire = () => setImmediate(() => off || expire())
  let timer = setTimeout(() => {
    const late = performance.now() - due
    if (late < BLOCKED_MS) fire()
    else timer = setTimeout(fire, Math.min(late, ms / 4))
  }, ms)
  return () => {
    off = true
    clearTimeout(timer)
  }
}

/**
 * Resolves once `start` calls its argument, or the signal aborts. `start` returns a function that undoes it.
 * @template T
 * @param {AbortSignal | undefined} signal
 * @param {(settle: (value?: T) => void) => () => void} start
 * @returns {Promise<T | undefined>}
 */
export function unlessCancelled(signal, start) {
  // Whatever else dsh may pass in its place, the wait has an end of its own.
  if (typeof signal?.addEventListener !== 'function') signal = undefined
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve(undefined)
    const cancel = () => settle(undefined)
    const settle = (/** @type {T | undefined} */ value) => {
      undo()
      signal?.removeEventListener('abort', cancel)
      resolve(value)
    }
    const undo = start(settle)
    signal?.addEventListener('abort', cancel)
  })
}

/**
 * Waits until the time is up, the signal aborts, or the function that `offer` was given is called.
 * @param {number} ms
 * @param {AbortSignal} [signal]
 * @param {(end: () => void) => void} [offer]
 */
export async function sleep(ms, signal, offer) {
  await unlessCancelled(signal, (settle) => {
    const timer = setTimeout(settle, ms)
    offer?.(settle)
    return () => clearTimeout(timer)
  })
}
