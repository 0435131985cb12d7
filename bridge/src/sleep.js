import { unlessCancelled } from './bus/deadline.js'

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
