// The command `/sidecar`, and the dialog in which the mod asks the person.
import { CHOICES, said } from './asker.js'
import { runCommand } from './person.js'

export const PLUGIN = 'dsh-sidecar'
export const COMMAND = {
  name: 'sidecar',
  description: "Show this prompt's cost and changes, allow more, stop it, or undo it",
  argumentHint: 'status | allow | stop | diff | undo | redo',
  immediate: true,
}
/** `claude -p "/sidecar allow"` has the origin `sdk`, and an agent can run that. `bridge` is Remote Control. */
const PERSONS = ['composer', 'bridge']
const AGREE = 'Yes'
/** In the error of a dialog that the person has closed. Any other was never shown, as in the mode `dontAsk`. */
const CLOSED = /doesn't want to proceed|was rejected/

/**
 * @param {import('./turns.js').Turns} turns
 * @param {{args: string, origin?: {kind: string}}} event
 */
export async function answerCommand({ host, gateway }, event) {
  const [session, cwd] = await Promise.all([host.sessionId(), host.root()])
  const typed = {
    line: event.args,
    name: '/sidecar',
    session,
    cwd,
    by_person: PERSONS.includes(event.origin?.kind ?? ''),
  }
  const agree = (/** @type {string} */ plan) =>
    host.choose(`${plan}\nGo ahead?`, [AGREE, 'No']).then(
      (label) => label === AGREE,
      (error) => (CLOSED.test(`${error}`) ? false : undefined),
    )
  const { text, failed, for_model: context } = await runCommand(gateway.post, typed, agree)
  return {
    text: verbatim(text),
    isTextDisplayOnly: true,
    exitCode: failed ? 1 : 0,
    ...(context && { context: [context] }),
  }
}

/**
 * Puts a policy's question to the person. Claude Code's dialog rejects on Escape, and where it cannot be shown.
 * @param {import('./mod.js').Host} host
 * @param {string} question
 * @returns {Promise<import('./asker.js').Said>}
 */
export async function askPerson(host, question) {
  try {
    return said(await host.choose(question, Object.values(CHOICES)))
  } catch (error) {
    return { answer: CLOSED.test(`${error}`) ? 'deny' : 'nobody' }
  }
}

/** Claude Code draws a command's text as Markdown, so the lines after the first go in a block of code. @param {string} text */
function verbatim(text) {
  const [first, ...rest] = text.split('\n')
  const fence = '`'.repeat(Math.max(2, ...(text.match(/`+/g) ?? []).map((run) => run.length)) + 1)
  return rest.length ? [first, `${fence}${text.includes('\n+++ ') ? 'diff' : ''}`, ...rest, fence].join('\n') : text
}
