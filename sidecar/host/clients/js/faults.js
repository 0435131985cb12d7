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

const SPAN =
  /(?:try again|retry|resets?) (?:in|after) ((?:\d[\d.]{0,15} ?[a-z]+,? ?){1,4})|retry_?delay\W+(\d[\d.]{0,15}s)/i
const SECONDS = /(?:resets_in_seconds|retry_after)\W+(\d[\d.]{0,15})/i
const MOMENT = /(?:resets?|again)[_ ]at\W+(?:(\d{10})\b|(\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|[+-]\d\d:\d\d)))/i
/** @type {[RegExp, number][]} */
const UNITS = [
  [/^(ms|milli)/i, 1],
  [/^s(ec|$)/i, 1000],
  [/^m(in|$)/i, 60_000],
  [/^h(ou|r|$)/i, 3_600_000],
  [/^d(ay|$)/i, 86_400_000],
]

/**
 * Returns the fields of a `model_error`. A time in the error's text counts where no header gave one.
 * @param {string} code What the harness, or the status, made of it.
 * @param {number} status 0 if there is none.
 * @param {string} text
 * @param {number} retryAfterMs From the headers, or 0.
 */
export function describeFault(code, status, text, retryAfterMs) {
  const start = text.slice(0, 2000)
  const named = Math.min(2 ** 40, Math.max(0, Math.ceil(namedWait(start)) || 0))
  const renews = code === 'QUOTA' && status === 429 && named && !NO_MONEY.test(start)
  return {
    code: renews ? 'RATE_LIMIT' : judgeFault(code, status, start),
    status,
    retry_after_ms: retryAfterMs || named,
  }
}

/** Returns the milliseconds until the time that an error's text names, or NaN. @param {string} text */
function namedWait(text) {
  const [, epoch, iso] = MOMENT.exec(text) ?? []
  if (epoch || iso) return (epoch ? Number(epoch) * 1000 : Date.parse(iso)) - Date.now()
  const [, span, delay] = SPAN.exec(text) ?? []
  const parts = [...(span ?? delay ?? '').matchAll(/(\d[\d.]{0,15}) ?([a-z]+)/gi)]
  const each = parts.map(([, count, unit]) => Number(count) * (UNITS.find(([name]) => name.test(unit))?.[1] ?? 0))
  return each.reduce((sum, ms) => sum + ms, 0) || Number(SECONDS.exec(text)?.[1]) * 1000
}

/** Returns the wire's code for an HTTP status that is an error. @param {number} status */
export const codeOfStatus = (status) => CODES[status] ?? (status >= 500 ? 'SERVER' : 'INVALID_REQUEST')

/**
 * Returns the code of a fault, corrected by the error's text. That text may quote a prompt, so it goes no further.
 * @param {string} code What the harness, or the status, made of it.
 * @param {number} status 0 if there is none.
 * @param {string} start The text's start.
 */
function judgeFault(code, status, start) {
  if (NO_MONEY.test(start)) return code.endsWith('QUOTA') ? code : 'QUOTA'
  if (FINAL.test(code) && status !== 403) return code
  if (/^(SERVER|RATE_LIMIT|TIMEOUT|TRANSPORT|STREAM_CLOSED)$/.test(code)) return code
  const rules = status || code === 'INVALID_REQUEST' ? PASSING : [...PASSING, ...BROKEN]
  return rules.find(([words]) => words.test(start))?.[1] ?? code
}
