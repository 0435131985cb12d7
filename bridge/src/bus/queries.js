// Queries from the GUI and the model's tool. Unlike frames, they are sent once and change no count.
import { deadline, unlessCancelled } from './deadline.js'

const TIMEOUT_MS = 5000
const MAX_OPEN = 64

export class Queries {
  #id = 0
  /** @type {Map<number, (answer: Partial<import('../wire.js').Answer>) => void>} */
  #open = new Map()

  /** @param {(payload: string) => boolean} publish */
  constructor(publish) {
    this.publish = publish
  }

  /**
   * The result, or an error that says why there is none.
   * @param {string} query
   * @param {object} args
   * @param {AbortSignal} [signal]
   */
  async ask(query, args, signal) {
    if (this.#open.size >= MAX_OPEN) throw new Error('too many queries are waiting')
    const id = ++this.#id
    if (!this.publish(JSON.stringify({ id, query, args }))) throw new Error('no connection to the broker')
    /** @type {Partial<import('../wire.js').Answer> | undefined} */
    const answer = await unlessCancelled(signal, (settle) => {
      this.#open.set(id, settle)
      return deadline(TIMEOUT_MS, () => settle({ error: 'the daemon did not answer' }))
    })
    this.#open.delete(id)
    if (!answer || answer.error) throw new Error(answer?.error ?? 'cancelled')
    return answer.result
  }

  /** @param {import('../wire.js').Answer} answer */
  receive(answer) {
    this.#open.get(answer.id)?.(answer)
  }

  /** @param {string} error */
  failAll(error) {
    for (const settle of this.#open.values()) settle({ error })
  }
}
