// Learns if a provider took a request. dsh reports a refused connection and a stream that broke off with the same code,
// and only the second is billed. Node's `fetch` tells them apart on its diagnostics channels.
import { AsyncLocalStorage } from 'node:async_hooks'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'

/** @typedef {{answer?: 'accepted' | 'refused'}} Probe Learns what became of the latest request in its context. */

/** The probe of the work that is running. @type {AsyncLocalStorage<Probe>} */
export const probes = new AsyncLocalStorage()

/** @param {import('../dsh.js').Context} ctx */
export function watchHttp(ctx) {
  /** @type {WeakMap<object, Probe>} */
  const watched = new WeakMap()
  /** @type {Record<string, (message: any) => void>} */
  const listeners = {
    'undici:request:create'({ request }) {
      const probe = probes.getStore()
      if (!probe) return
      probe.answer = undefined
      watched.set(request, probe)
    },
    'undici:request:headers'({ request, response }) {
      const probe = watched.get(request)
      if (probe) probe.answer = response?.statusCode < 300 ? 'accepted' : 'refused'
    },
    'undici:request:error'({ request, error }) {
      const probe = watched.get(request)
      // A failure of the network has a code in letters. A cancel comes with the reason that its caller gave.
      if (probe && /^E|^UND_ERR_(?!ABORT)/.test(error?.code)) probe.answer ??= 'refused'
    },
  }
  ctx.effect(() => {
    for (const [name, listener] of Object.entries(listeners)) subscribe(name, listener)
    return () => {
      for (const [name, listener] of Object.entries(listeners)) unsubscribe(name, listener)
    }
  })
}
