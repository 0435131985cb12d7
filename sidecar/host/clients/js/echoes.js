// Finds a tool's result that only repeats the call's arguments. notes.py has its twin.

const MAX_CHARS = 4096

/**
 * Returns true for such a result, and otherwise undefined, which leaves the field out of an event.
 * @param {unknown} input
 * @param {string} output
 */
export function echoes(input, output) {
  const text = output.length > MAX_CHARS ? '' : output.trim()
  if (!text) return undefined
  const given = JSON.stringify(input) ?? ''
  return given.includes(text) || given.includes(JSON.stringify(text).slice(1, -1)) || undefined
}
