// What travels of a call, a result and a reply. File contents and tool output never leave the mod.

const MAX_ARGUMENTS = 256
const encoder = new TextEncoder()

/** A 53-bit hash (cyrb53, public domain). A mod has no synchronous one built in. @param {string} text */
export function digest(text) {
  let low = 0xdeadbeef
  let high = 0x41c6ce57
  for (let index = 0; index < text.length; index++) {
    low = Math.imul(low ^ text.charCodeAt(index), 2654435761)
    high = Math.imul(high ^ text.charCodeAt(index), 1597334677)
  }
  low = Math.imul(low ^ (low >>> 16), 2246822507) ^ Math.imul(high ^ (high >>> 13), 3266489909)
  high = Math.imul(high ^ (high >>> 16), 2246822507) ^ Math.imul(low ^ (low >>> 13), 3266489909)
  return 2 ** 32 * (high & 0x1fffff) + (low >>> 0)
}

/** @param {string} text */
export const wellFormed = (text) => text.replace(/\p{Surrogate}/gu, '\ufffd')

/**
 * @param {string} tool
 * @param {Record<string, unknown>} input
 * @param {import('./mod.js').ToolFields} [fields]
 */
export function describeCall(tool, input, fields) {
  /** @type {Record<string, string | boolean>} */
  const text = {}
  /** @type {Record<string, number | null>} */
  const sizes = {}
  for (const [name, value] of fields ? Object.entries(input).slice(0, MAX_ARGUMENTS) : []) {
    const wanted = fields?.text?.includes(name)
    if (wanted && typeof value === 'string') text[name] = wellFormed(value)
    else if (wanted && typeof value === 'boolean') text[name] = value
    else sizes[wellFormed(name.slice(0, 256))] = typeof value === 'string' ? encoder.encode(value).length : null
  }
  const compared = Object.fromEntries(Object.entries(input).filter(([name]) => !fields?.ignore?.includes(name)))
  return { digest: digest(JSON.stringify([tool, compared], sorted)), text, sizes }
}

/**
 * @param {string} tool
 * @param {import('./mod.js').Untyped} result
 * @param {boolean} ran It passed Claude Code's checks and permissions.
 */
export function describeResult(tool, result, ran) {
  const text = `${result?.text ?? result?.deny ?? ''}`
  const exit = tool === 'Bash' && result?.isError ? /^Exit code (\d{1,9})\s*/.exec(text) : null
  let outcome = 'ok'
  if (!exit && (!result || result.isError || result.deny !== undefined))
    outcome = ran || text.startsWith('<tool_use_error>') ? 'error' : 'refused'
  const streams = result?.result
  return {
    outcome,
    digest: digest(text),
    size: encoder.encode(text).length,
    exit: Number(exit?.[1] ?? 0),
    empty: exit ? exit[0] === text : !text || (streams?.stdout === '' && !streams.stderr && !streams.backgroundTaskId),
    promoted: Boolean(streams?.timedOutAfterMs),
  }
}

/** @param {import('./mod.js').Usage} usage */
export function describeUsage(usage) {
  return {
    provider: 'anthropic',
    input: usage.input_tokens,
    output: usage.output_tokens,
    cache_read: usage.cache_read_input_tokens,
    cache_write: usage.cache_creation_input_tokens,
    cache_write_1h: usage.ephemeral_1h_input_tokens,
  }
}

/**
 * @param {string} _
 * @param {unknown} value
 */
function sorted(_, value) {
  if (!value || typeof value !== 'object' || Array.isArray(value)) return value
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
}
