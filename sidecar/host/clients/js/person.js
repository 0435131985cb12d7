// Sends the gateway what a person types inside a harness, and fetches what they are shown. dsh's bridge uses it too.

const COMMAND_MS = 120_000
const LOOK_MS = 3000
const SETTLED = 'That question was settled already, by a grant or a stop from elsewhere, so this answer had no effect.'

/** @typedef {{session: string, cwd: string}} Place */
/** @typedef {{text: string, failed?: boolean, confirm?: string, for_model?: string}} Outcome */
/** @typedef {(path: string, body: object, timeoutMs: number) => Promise<Partial<Outcome> & {fault?: string}>} Post It never rejects. */

/**
 * Runs a command such as `/sidecar undo`. `host/gateway/commands.py` describes the fields.
 * @param {Post} post
 * @param {Place & {line: string, name: string, by_person: boolean, can_confirm?: boolean}} typed
 * @param {(plan: string) => Promise<boolean | undefined>} [agree] Asks the person whether to do what a plan lists.
 *   Undefined means that they cannot be asked just now.
 * @returns {Promise<Outcome>}
 */
export async function runCommand(post, typed, agree) {
  const { fault, text = '', ...rest } = await post('/command', { can_confirm: Boolean(agree), ...typed }, COMMAND_MS)
  if (fault) {
    const otherwise = '`sidecar diff` and `sidecar undo` work without it, in a terminal of your own'
    return { text: `That did not work: ${fault}. ${otherwise}.`, failed: true }
  }
  if (!rest.confirm || !agree) return { text, ...rest }
  const agreed = await agree(text)
  if (agreed === undefined) return runCommand(post, typed)
  return agreed ? runCommand(post, { ...typed, line: rest.confirm }) : { text: 'Nothing was changed.' }
}

/**
 * Returns a prompt's status line, or a sentence that names what it has `changed`. Undefined if there is no answer.
 * @param {Post} post
 * @param {'statusline' | 'changed'} what
 * @param {Place} place
 */
export async function describePrompt(post, what, place) {
  return (await post(`/${what}`, place, LOOK_MS)).text
}

/**
 * Waits for the person's answer. The question is withdrawn at a stop, or when more is granted from elsewhere.
 * @param {import('./session.js').Session} session
 * @param {string} question
 * @param {AbortSignal} signal
 * @returns {Promise<import('./asker.js').Said>}
 */
export async function awaitAnswer(session, question, signal) {
  const { host, post } = session.gateway
  const { wakes } = session
  const changed = !(await host.isHeadless()) && (await describePrompt(post, 'changed', session.place))
  const answered = new AbortController()
  const waiting = session.wait(Infinity, AbortSignal.any([signal, answered.signal]), wakes)
  const asked = host.askPerson([changed, question].filter(Boolean).join('\n'))
  const said = await Promise.race([asked, waiting.then(() => ({ answer: '' }))]).finally(() => answered.abort())
  // A harness may have no way to close its dialog.
  if (!said.answer) void asked.then(() => host.show(SETTLED)).catch(() => {})
  return said
}
