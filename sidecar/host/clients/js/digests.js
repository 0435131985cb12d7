// Reduces a tool call to a digest and sizes, so that file contents and tool output never leave the harness.
import { withoutContent } from './shell_text.js'

const MAX_ARGUMENTS = 256
const encoder = new TextEncoder()

/** @param {string} text */
export const byteSize = (text) => encoder.encode(text).length

/** Until the host's key is known, one that only this process has. */
let key = `${Math.random()}${Math.random()}${Math.random()}`

/** Keys all digests from now on, so that nobody without the key can check a guess. @param {string} given */
export function useDigestKey(given) {
  key = given || key
}

/** 48 bits of the SHA-1 of the key and a text. Web Crypto has no synchronous hash. @param {string} text */
export function digest(text) {
  const bytes = encoder.encode(key + text)
  const padded = new Uint8Array(Math.ceil((bytes.length + 9) / 64) * 64)
  const view = new DataView(padded.buffer)
  padded.set(bytes)
  padded[bytes.length] = 0x80
  view.setBigUint64(padded.length - 8, BigInt(bytes.length * 8))
  const state = Int32Array.of(0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0)
  const words = new Int32Array(80)
  for (let block = 0; block < padded.length; block += 64) {
    let [a, b, c, d, e] = state
    for (let t = 0; t < 80; t++) {
      words[t] =
        t < 16 ? view.getInt32(block + 4 * t) : rotate(words[t - 3] ^ words[t - 8] ^ words[t - 14] ^ words[t - 16], 1)
      let mixed = (b ^ c ^ d) + (t < 40 ? 0x6ed9eba1 : 0xca62c1d6 | 0)
      if (t < 20) mixed = ((b & c) | (~b & d)) + 0x5a827999
      else if (t >= 40 && t < 60) mixed = ((b & c) | (b & d) | (c & d)) + (0x8f1bbcdc | 0)
      const next = (rotate(a, 5) + mixed + e + words[t]) | 0
      e = d
      d = c
      c = rotate(b, 30)
      b = a
      a = next
    }
    for (const [index, value] of [a, b, c, d, e].entries()) state[index] += value
  }
  return (state[0] >>> 0) * 2 ** 16 + (state[1] >>> 16)
}

const rotate = (/** @type {number} */ word, /** @type {number} */ bits) => (word << bits) | (word >>> (32 - bits))

/** @param {string} text */
export const wellFormed = (text) => text.replace(/\p{Surrogate}/gu, '\ufffd')

/**
 * @param {string} tool
 * @param {Record<string, unknown>} input
 * @param {import('./client.js').ToolFields} [fields]
 */
export function describeCall(tool, input, fields) {
  /** @type {Record<string, string | number | boolean>} */
  const text = {}
  /** @type {Record<string, number | null>} */
  const sizes = {}
  for (const [name, value] of fields ? Object.entries(input).slice(0, MAX_ARGUMENTS) : []) {
    const wanted = fields?.text?.includes(name)
    const syntax = fields?.shell?.[name]
    if (wanted && typeof value === 'string')
      text[name] = syntax ? withoutContent(wellFormed(value), syntax, digest) : wellFormed(value)
    else if (wanted && (typeof value === 'boolean' || (typeof value === 'number' && Number.isSafeInteger(value))))
      text[name] = value
    else sizes[wellFormed(name.slice(0, 256))] = typeof value === 'string' ? byteSize(value) : null
  }
  const compared = Object.fromEntries(Object.entries(input).filter(([name]) => !fields?.ignore?.includes(name)))
  const salt = Object.keys(fields?.shell ?? {}).length ? `${digest('salt 1')}.${digest('salt 2')}` : undefined
  return { digest: digest(JSON.stringify([tool, compared], sorted)), text, sizes, shell: fields?.shell, salt }
}

/**
 * @param {string} _
 * @param {unknown} value
 */
function sorted(_, value) {
  if (!value || typeof value !== 'object' || Array.isArray(value)) return value
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
}
