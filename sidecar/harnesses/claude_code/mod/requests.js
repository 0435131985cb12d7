// Follows all of Claude Code's requests to its provider: what each cost, and why one failed.
// A step's result has neither its speed nor its fault, and a search, a goal's judge or a title is no step. Claude Code
// raises a telemetry record for each request, also with no exporter, and shows the headers to `http.fetch`.
import { codeOfStatus, describeFault } from './faults.js'
import { LIMIT } from './windows.js'

/** A step's record comes within a few milliseconds of its end. */
const RECORD_MS = 1000
const MAX_LATE = 64
const STEP_SOURCE = /^(sdk|repl_main_thread|agent:)/
/** @type {Record<string, string | undefined>} */
const PURPOSES = { web_search_tool: 'web-search', compact: 'compaction', hook_prompt: 'judge' }

/** @typedef {import('./mod.js').RequestRecord} RequestRecord */
/** @typedef {import('./mod.js').Usage} Usage */
/** @typedef {{code: string, status: number, retry_after_ms: number}} Failure */

export class Requests {
  /** Records arrive. An organization's guard keeps them, and the requests, from a person's mods. */
  recorded = false
  /** The `http.fetch` hook is known to get the requests, so it can refuse one. */
  intercepted = false
  /** The latest answer that was an error. @type {{status: number, headers: Record<string, string>} | undefined} */
  #refusal
  /** The records that a step under way may yet claim. @type {Set<RequestRecord>} */
  #unclaimed = new Set()
  /** Settles when the step is over. @type {Set<Promise<unknown>>} */
  #steps = new Set()
  /** @type {Set<() => void>} */
  #waiting = new Set()
  /** The usage of steps that gave up waiting for their records. @type {Usage[]} */
  #late = []

  /** @param {{status: number, headers: Record<string, string>}} [response] */
  heardResponse(response) {
    this.intercepted = true
    if (response && response.status >= 400) this.#refusal = response
  }

  /**
   * Takes a telemetry record. Returns its purpose if it is of a paid request that no step reports.
   * @param {string} event
   * @param {RequestRecord} record
   */
  async heardRecord(event, record) {
    this.recorded = true
    this.intercepted ||= record['anthropic.provider'] === 'firstParty'
    const purpose = PURPOSES[record.query_source]
    if (purpose || !event.startsWith('api_')) return event === 'api_request' ? purpose : undefined
    this.#unclaimed.add(record)
    for (const wake of this.#waiting) wake()
    await Promise.all(this.#steps)
    if (!this.#unclaimed.delete(record) || event !== 'api_request') return undefined
    const late = this.#late.findIndex((usage) => hasCounts(record, usage))
    if (late >= 0) this.#late.splice(late, 1)
    // A step that was interrupted has been charged by an estimate.
    return late >= 0 || (record.request_status && STEP_SOURCE.test(record.query_source)) ? undefined : 'other'
  }

  /** Notes that a step's request has begun. Returns the function to call once the step has claimed its record. */
  beginStep() {
    let end = () => {}
    const over = new Promise((resolve) => (end = () => resolve(undefined)))
    this.#steps.add(over)
    return () => {
      this.#steps.delete(over)
      end()
    }
  }

  /**
   * Waits for the record of a step that has ended, with that usage or with none.
   * @param {string | undefined} agentId
   * @param {Usage | null | undefined} usage
   * @returns {Promise<RequestRecord | undefined>}
   */
  async claim(agentId, usage) {
    if (!this.recorded) return undefined
    const isOwn = (/** @type {RequestRecord} */ each) =>
      each.agent_id === agentId && STEP_SOURCE.test(each.query_source) && !usage === (each.error !== undefined)
    const find = () => [...this.#unclaimed].findLast((each) => (usage && hasCounts(each, usage)) || isOwn(each))
    await new Promise((resolve) => {
      const done = () => {
        clearTimeout(timer)
        this.#waiting.delete(look)
        resolve(undefined)
      }
      const look = () => find() && done()
      const timer = setTimeout(done, RECORD_MS)
      this.#waiting.add(look)
      look()
    })
    const record = find()
    if (record) this.#unclaimed.delete(record)
    else if (usage) this.#late = [...this.#late.slice(-MAX_LATE), usage]
    return record
  }

  /**
   * Describes a failed request for the daemon, and says whether it met a subscription's usage limit.
   * @param {RequestRecord} record
   * @returns {{failure: Failure, atLimit: boolean}}
   */
  faultOf(record) {
    const status = Number(record.status_code) || 0
    const headers = (this.#refusal?.status === status && this.#refusal.headers) || {}
    const atLimit = status === 429 && headers[`${LIMIT}status`] === 'rejected'
    const untilReset = atLimit ? Number(headers[`${LIMIT}reset`]) * 1000 - Date.now() : 0
    const asked = Number(headers['retry-after']) * 1000 || Date.parse(headers['retry-after']) - Date.now()
    const after = Math.min(2 ** 40, Math.max(0, Math.round(Math.max(asked || 0, untilReset || 0))))
    const unnumbered = brokeOff(record) ? 'STREAM_CLOSED' : 'UNKNOWN'
    const failure = describeFault(status ? codeOfStatus(status) : unnumbered, status, `${record.error ?? ''}`, after)
    return { failure, atLimit }
  }
}

/** @param {RequestRecord} record */
export const isOfStep = (record) => STEP_SOURCE.test(record.query_source)

/** Whether a reply failed after a part that Claude Code keeps. Its output is then not counted. @param {RequestRecord} [record] */
export const brokeOff = (record) => record?.request_status === 'failed'

/**
 * @param {RequestRecord} record
 * @param {Usage} usage
 */
function hasCounts(record, usage) {
  const read = record.cache_read_tokens === usage.cache_read_input_tokens
  return read && record.input_tokens === usage.input_tokens && record.output_tokens === usage.output_tokens
}
