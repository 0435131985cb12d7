// Judges a provider's fault by its body as well as its status. An error inside a stream has no status of its own, and a
// proxy may give the wrong one.

/** @type {Record<number, string | undefined>} */
const CODES = { 401: 'AUTH', 402: 'QUOTA', 403: 'AUTH', 408: 'TIMEOUT', 429: 'RATE_LIMIT' }
const NO_MONEY = /insufficient[_ ](quota|balance)|billing_error|credit balance/i
/** These words mean a passing fault under any status. @type {[RegExp, string][]} */
const PASSING = [
  [/overloaded/i, 'SERVER'],
  [/rate[_ ]limit|too many requests/i, 'RATE_LIMIT'],
]
/** These do where no status says otherwise. @type {[RegExp, string][]} */
const BROKEN = [
  [/server[_ ]error|\bapi_error|service unavailable|bad gateway/i, 'SERVER'],
  [/time[d ]*out/i, 'TIMEOUT'],
  [/connection|socket|terminated|\bECONN/i, 'TRANSPORT'],
]
/** A request that was too large or not allowed is no better later, whatever else its error says. */
const FINAL = /^(AUTH$|ACCOUNT_QUOTA$|QUOTA$|CONTEXT|SIDECAR)/

/** Returns the wire's code for an HTTP status that is an error. @param {number} status */
export const codeOfStatus = (status) => CODES[status] ?? (status >= 500 ? 'SERVER' : 'INVALID_REQUEST')

/**
 * Returns the code of a fault, corrected by the error's text. That text may quote a prompt, so it goes no further.
 * @param {string} code What the harness, or the status, made of it.
 * @param {number} status 0 if there is none.
 * @param {string} text
 */
export function judgeFault(code, status, text) {
  const start = text.slice(0, 2000)
  if (NO_MONEY.test(start)) return code.endsWith('QUOTA') ? code : 'QUOTA'
  if (FINAL.test(code) && status !== 403) return code
  if (/^(SERVER|RATE_LIMIT|TIMEOUT|TRANSPORT|STREAM_CLOSED)$/.test(code)) return code
  const rules = status || code === 'INVALID_REQUEST' ? PASSING : [...PASSING, ...BROKEN]
  return rules.find(([words]) => words.test(start))?.[1] ?? code
}
