// Makes `dsh headless` print the whole of a reply that was continued; by itself it prints only the last part.
// dsh has no hook there, and which text is the last is known only when it is written.

/** The latest reply of a headless run, in its parts. */
export class WholeReply {
  /** The text that dsh would print. */
  #last = ''
  /** The parts that `#last` continues. */
  #earlier = ''
  /** What the next message would continue, if a followup is sent. */
  #soFar = ''
  #continued = false
  #intercepting = false

  /** @param {{type: string, text?: string}[]} content The blocks of an assistant's message. */
  add(content) {
    const text = content.map((block) => (block.type === 'text' ? block.text : '')).join('')
    const earlier = this.#continued ? this.#soFar : ''
    if (text) [this.#earlier, this.#last] = [earlier, text]
    this.#soFar = earlier + text
    this.#continued = false
  }

  /** The next message continues the latest. */
  continue() {
    this.#continued = true
    if (this.#intercepting) return
    this.#intercepting = true
    const { stdout } = process
    const { write } = stdout
    stdout.write = (chunk, /** @type {any[]} */ ...rest) => {
      const whole = chunk === `${this.#last}\n` ? this.#earlier + chunk : chunk
      return write.call(stdout, whole, ...rest)
    }
  }
}
