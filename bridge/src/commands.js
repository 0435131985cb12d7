// The daemon's commands: those that this bridge carries out, and which of several is the verdict.

/** @typedef {import('./wire.js').Command} Command */

/** What the bridge declares with each session: its commands, and `step`, for a question before each model step. */
export const ABILITIES = ['deny', 'notice', 'stop', 'followup', 'step']

const STRONGEST_FIRST = ['stop', 'deny', 'followup', 'allow']

/**
 * The strongest of the commands for one question, wherever it stands. A notice or an unknown command is never one.
 * @param {Command[]} commands
 * @returns {Command | undefined}
 */
export function pickVerdict(commands) {
  for (const kind of STRONGEST_FIRST) {
    const verdict = commands.find(({ command }) => command === kind)
    if (verdict) return verdict
  }
}
