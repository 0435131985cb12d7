// Puts the daemon's `ask` to the person, and takes the answer back. dsh's bridge uses it too.

/** The label of each answer, in the order in which they are offered. */
export const CHOICES = { allow: 'Allow more', deny: 'Deny', stop: 'Stop the turn' }
const NOT_ALLOWED =
  'Denied by dsh-sidecar: this call needs the consent of the person, and did not get it. It did not run. Tell them, and wait.'

/** @typedef {{command: string, text?: string, decisions?: number[]}} Verdict */
/** @typedef {{answer: string, words?: string}} Said `answer` is empty if the question was withdrawn. */
/**
 * @typedef {object} Call What a session provides for one tool call.
 * @property {(answer: string) => Promise<Verdict | undefined>} askDaemon Undefined if the daemon does not answer.
 * @property {(question: string) => Promise<Said>} askPerson It ends early at a cancel or a `wake`, and never rejects.
 * @property {(verdict: Verdict, status: string) => void} applied
 */

/** Asks one question at a time, for an agent and its subagents. An answer often settles the other calls that wait. */
export class Asker {
  /** Settles once the daemon has the answer to the open question. @type {Promise<unknown> | undefined} */
  open
  #answers = 0

  /**
   * Returns the daemon's verdict on a call, which is never `ask`.
   * @param {Call} call
   * @returns {Promise<Verdict | undefined>}
   */
  async verdictOn(call) {
    let answers = this.#answers
    let verdict = await call.askDaemon('')
    while (verdict?.command === 'ask') {
      if (this.open || answers !== this.#answers) {
        call.applied(verdict, 'cancelled')
        await this.open
        answers = this.#answers
        verdict = (await call.askDaemon('')) ?? { command: 'deny', text: NOT_ALLOWED }
      } else {
        const round = this.#put(call, verdict).finally(() => {
          answers = ++this.#answers
          this.open = undefined
        })
        this.open = round.catch(() => {})
        verdict = await round
      }
    }
    return verdict
  }

  /**
   * @param {Call} call
   * @param {Verdict} question
   * @returns {Promise<Verdict>}
   */
  async #put(call, question) {
    const { answer, words } = await call.askPerson(`${question.text}`)
    call.applied(question, answer === 'nobody' ? 'unanswered' : 'applied')
    // The person's answer also holds while the daemon is away, whatever `on_failure` says.
    const own = answer === 'allow' || answer === 'stop' ? answer : 'deny'
    const verdict = (await call.askDaemon(answer)) ?? { command: own, text: NOT_ALLOWED }
    return words && verdict.command === 'deny' ? { ...verdict, text: `${verdict.text} They wrote: ${words}` } : verdict
  }
}

/**
 * Reads the label that was chosen. Anything else that the person typed denies, and goes to the model.
 * @param {string} label
 * @returns {Said}
 */
export function said(label) {
  const [answer] = Object.entries(CHOICES).find(([, each]) => each === label) ?? []
  return answer ? { answer } : { answer: 'deny', words: label }
}
