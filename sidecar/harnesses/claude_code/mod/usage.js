// Turns what Claude Code says of a request's usage into the fields of `model_done`.

const NANO = 1e9
/** A reply's lines reach the transcript about 100 ms after its end. */
const TRANSCRIPT_TRIES = 20
const TRANSCRIPT_AGAIN_MS = 100

/** @typedef {import('./mod.js').Host} Host */
/** @typedef {import('./mod.js').RequestRecord} RequestRecord */
/** @typedef {import('./mod.js').Usage} Usage */

/** @param {Usage} usage */
export function describeUsage(usage) {
  return {
    input: usage.input_tokens,
    output: usage.output_tokens,
    cache_read: usage.cache_read_input_tokens,
    cache_write: usage.cache_creation_input_tokens,
    cache_write_1h: usage.ephemeral_1h_input_tokens ?? usage.cache_creation?.ephemeral_1h_input_tokens,
  }
}

/** @param {RequestRecord} record */
export function describeRecord(record) {
  return {
    model: record.model,
    ms: Math.round(record.duration_ms) || 0,
    input: record.input_tokens,
    output: record.output_tokens,
    cache_read: record.cache_read_tokens,
    cache_write: record.cache_creation_tokens,
    cache_write_1h: record.cache_creation_1h_tokens,
    tier: tierOf(record),
  }
}

/** @param {RequestRecord} [record] */
export const tierOf = (record) => (record?.speed === 'fast' ? 'fast' : '')

/** Claude Code's own account of its cost, which has what no counts show, such as the fees of searches. */
export class OwnCost {
  #session = ''
  #taken = 0

  /** @param {Host} host */
  constructor(host) {
    this.host = host
  }

  /** Leaves out what a session had cost before this process took it up. @param {string} session */
  async begin(session) {
    if (session === this.#session) return
    this.#session = session
    this.#taken = (await this.host.cost())?.usd ?? 0
  }

  /**
   * Returns a request's `stated_cost`. Without a record, that is all that has been spent since the last call.
   * @param {RequestRecord} [record]
   */
  async take(record) {
    const { usd = 0, hasUnknownPrice = false } = (await this.host.cost()) ?? {}
    const spent = record ? record.cost_usd : usd - this.#taken
    this.#taken = usd
    // It prices a model that it does not know as another one.
    return hasUnknownPrice ? 0 : Math.max(0, Math.round(spent * NANO) || 0)
  }
}

/**
 * Reads the usage of a reply's advisors from the transcript, the one place that has it. Empty if it never gets there.
 * @param {Host} host
 * @param {string} transcript The main agent's. A subagent's lies in the folder of the same name.
 * @param {string} id Of a call of the advisor in that reply.
 * @returns {Promise<Usage[]>}
 */
export async function readAdvisors(host, transcript, id) {
  const grep = ['grep', '-rhsF', '-e', id, '--', transcript, transcript.replace(/\.jsonl$/, '')]
  for (let tries = 0; tries < TRANSCRIPT_TRIES; tries++) {
    const found = (await host.run(grep)).stdout.split('\n').map(advisorsIn)
    const advisors = found.findLast((each) => each.length)
    if (advisors) return advisors
    await host.sleep(TRANSCRIPT_AGAIN_MS)
  }
  return []
}

/**
 * @param {string} line
 * @returns {Usage[]}
 */
function advisorsIn(line) {
  try {
    return JSON.parse(line).message.usage.iterations.filter(
      (/** @type {Usage} */ each) => each.type === 'advisor_message',
    )
  } catch {
    return []
  }
}
