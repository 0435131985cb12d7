// The daemon's commands: those that this bridge carries out, and which of several is the verdict.

/** @typedef {import('./wire.js').Command} Command */
/** @typedef {Omit<Command, 'question'>} Verdict A command, apart from the question that it answers. */

/**
 * What the bridge declares with each session: its commands and orders; `step`, for a question before each model step;
 * `task`, for telling an agent's message to a subagent from a person's; and `command`, for `/sidecar`.
 */
export const ABILITIES = [
  'deny',
  'notice',
  'stop',
  'followup',
  'step',
  'hold',
  'retry',
  'cancel',
  'task',
  'inspect',
  'ask',
  'command',
]

const STRONGEST_FIRST = ['stop', 'deny', 'hold', 'ask', 'retry', 'followup', 'inspect', 'allow']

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
