// Reduces a tool call to a digest and sizes, so that file contents and tool output never leave the harness.

const MAX_ARGUMENTS = 256
const encoder = new TextEncoder()

/** @param {string} text */
export const byteSize = (text) => encoder.encode(text).length

/** A 53-bit hash (cyrb53, public domain). Web Crypto has no synchronous one. @param {string} text */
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
 * @param {import('./client.js').ToolFields} [fields]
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
    else sizes[wellFormed(name.slice(0, 256))] = typeof value === 'string' ? byteSize(value) : null
  }
  const compared = Object.fromEntries(Object.entries(input).filter(([name]) => !fields?.ignore?.includes(name)))
  return { digest: digest(JSON.stringify([tool, compared], sorted)), text, sizes }
}

/**
 * @param {string} _
 * @param {unknown} value
 */
function sorted(_, value) {
  if (!value || typeof value !== 'object' || Array.isArray(value)) return value
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
}
