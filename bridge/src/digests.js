// What leaves dsh about a call: paths and commands as text, content and all else as a size and a digest.
import { createHash, randomUUID } from 'node:crypto'
import { echoes } from '../../sidecar/host/clients/js/echoes.js'
import { withoutContent } from '../../sidecar/host/clients/js/shell_text.js'

const MAX_ARGUMENTS = 256
/** How dsh's shells end their output. The one of `sdk-minimal` says it nowhere else. */
const EXIT = /\[(?:exit code:|Command finished with exit code) (-?\d{1,10})\]$/

/** Until the host's key is known, one that only this process has. @type {string} */
let key = randomUUID()

/** Keys all digests from now on, so that nobody without the key can check a guess. @param {string} given */
export function useDigestKey(given) {
  key = given || key
}

/** A text's keyed hash, cut to 48 bits, which a JSON number holds exactly. @param {string} text */
export function digest(text) {
  return createHash('sha1').update(key).update(text).digest().readUIntBE(0, 6)
}

/**
 * The start of a text, as valid Unicode, which the daemon requires. A model can write half a surrogate pair.
 * @param {unknown} text
 * @param {number} [limit]
 */
export function shorten(text, limit = 256) {
  return String(text).slice(0, limit).toWellFormed()
}

/**
 * A call as the daemon sees it: a digest, the arguments that travel as text, and the sizes of the others.
 * @param {string} tool
 * @param {unknown} args
 * @param {import('./wire.js').ToolFields} [fields] Set for the tools that the daemon knows.
 */
export function describeCall(tool, args, fields) {
  /** @type {Record<string, string | number | boolean>} */
  const text = {}
  /** @type {Record<string, number | null>} */
  const sizes = {}
  if (!fields || !isRecord(args)) return { digest: digest(canonical([tool, args])), text, sizes }
  const entries = Object.entries(args)
  for (const name of fields.text ?? []) {
    const value = args[name]
    const syntax = fields.shell?.[name]
    if (typeof value === 'string' && syntax) text[name] = withoutContent(value.toWellFormed(), syntax, digest)
    else if (typeof value === 'string') text[name] = value.toWellFormed()
    else if (typeof value === 'boolean' || (typeof value === 'number' && Number.isSafeInteger(value)))
      text[name] = value
  }
  for (const [name, value] of entries.slice(0, MAX_ARGUMENTS)) {
    if (!Object.hasOwn(text, name)) sizes[shorten(name)] = typeof value === 'string' ? Buffer.byteLength(value) : null
  }
  const compared = Object.fromEntries(entries.filter(([name]) => !fields.ignore?.includes(name)))
  const salt = Object.keys(fields.shell ?? {}).length ? `${digest('salt 1')}.${digest('salt 2')}` : undefined
  return { digest: digest(canonical([tool, compared])), text, sizes, shell: fields.shell, salt }
}

/**
 * A result as the daemon sees it, without its text.
 * @param {import('./dsh.js').ToolResult} result
 * @param {unknown} [args] Those of its call.
 */
export function describeResult({ isError, content, value }, args) {
  if (typeof isError !== 'boolean') throw new TypeError('a result has no isError')
  const output = content.map((block) => block.text ?? JSON.stringify(block)).join('\n')
  const marker = EXIT.exec(output.slice(-64))
  // `exitCode` is null for a command that a signal killed.
  const exit = value?.exitCode === null ? 128 : (value?.exitCode ?? Number(marker?.[1] ?? 0))
  const printed = output.length > 128 ? output : output.replace(EXIT, '').trim()
  return {
    outcome: isError ? 'error' : 'ok',
    digest: digest(output),
    size: Buffer.byteLength(output),
    exit: Number.isInteger(exit) && Math.abs(exit) <= 2 ** 32 ? exit : 0,
    empty: printed === '' || printed === '(no output)',
    promoted: value?.kind === 'promoted',
    ...(echoes(args, output) && { echoed: true }),
  }
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
function isRecord(value) {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/**
 * The same text for the same value, whatever the order of its keys.
 * @param {unknown} value
 * @returns {string}
 */
function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical)}]`
  if (!isRecord(value)) return typeof value === 'string' ? `${value.length}"${value}` : String(value)
  return `{${Object.keys(value)
    .sort()
    .map((key) => canonical(key) + canonical(value[key]))}}`
}
