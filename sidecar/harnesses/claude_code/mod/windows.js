// Reads a subscription's usage windows from what Claude Code receives with each reply.

export const LIMIT = 'anthropic-ratelimit-unified-'
const UTILIZATION = new RegExp(`^${LIMIT}(5h|7d)(?:_(\\w{1,64}))?-utilization$`)
const MAX_READINGS = 16
const HOUR_MS = 3_600_000
/** @type {Record<string, number | undefined>} */
const LENGTHS = { '5h': 5 * HOUR_MS, five_hour: 5 * HOUR_MS, '7d': 168 * HOUR_MS, seven_day: 168 * HOUR_MS }

/**
 * Returns the fields of a `windows` event. The daemon judges whether the figures can be true.
 * @param {{status: number, headers: Record<string, string>}} response
 */
export function windowsInHeaders({ status, headers }) {
  const readings = Object.entries(headers).flatMap(([name, fraction]) => {
    const [, kind, limit] = UTILIZATION.exec(name) ?? []
    const reset = kind && headers[name.replace(/utilization$/, 'reset')]
    return kind ? reading(kind, Number(fraction) * 100, Number(reset) * 1000, limit) : []
  })
  const billed = headers[`${LIMIT}status`] === 'rejected' && /^allowed/.test(headers[`${LIMIT}overage-status`] ?? '')
  return { readings: readings.slice(0, MAX_READINGS), overage: status < 400 && billed }
}

/**
 * Returns the readings in Claude Code's own list, which has no model's week and no overage.
 * @param {import('./mod.js').RateLimit[]} limits
 */
export const windowsInUsage = (limits) =>
  limits.flatMap(({ kind, percentUsed, resetsAt }) => reading(kind, percentUsed, Date.parse(resetsAt)))

/**
 * Returns a list of one reading, or of none if the wire cannot carry it.
 * @param {string} kind
 * @param {number} percent
 * @param {number} resetsAt
 */
function reading(kind, percent, resetsAt, limit = '') {
  const fields = { used_percent: Math.round(percent * 100) / 100, resets_at: Math.round(resetsAt) }
  const fits = Number.isSafeInteger(Math.round(percent)) && Number.isSafeInteger(fields.resets_at)
  return LENGTHS[kind] && fits ? [{ length_ms: LENGTHS[kind], ...fields, limit }] : []
}
