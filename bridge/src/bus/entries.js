// An event on its way to the daemon, and the numbered frame that carries it.

const OUTLINE = new Set(['session', 'turn_start', 'turn_end', 'gap'])

/**
 * @typedef {object} Entry
 * @property {string} json
 * @property {string} type
 * @property {string} session
 * @property {number} turn
 * @property {string} [lane] The root of its session's tree. Events keep their order within a lane.
 * @property {number} [id] A question's.
 * @property {(response: import('../wire.js').Command[] | string) => void} [settle] Set while dsh waits for the answer.
 * @property {boolean} [cancelled]
 * @property {boolean} [withdrawn]
 * @property {number} [number] Its number in the spool.
 */

/**
 * @typedef {object} Frame
 * @property {number} seq
 * @property {Entry[]} entries
 * @property {number} tries
 * @property {boolean} due It has to be sent, or sent again.
 * @property {boolean} [settled]
 * @property {boolean} [withdrawn]
 * @property {boolean} [gone]
 */

/** @typedef {{seq: number, frames: Frame[], queue: Entry[]}} Backlog What has not been acknowledged. */

/**
 * @param {import('../wire.js').Event} event
 * @param {string} [lane]
 * @returns {Entry}
 */
export function entryOf(event, lane) {
  const { type, session, turn } = event
  return { json: JSON.stringify(event), type, session, turn, lane, id: /** @type {number | undefined} */ (event.id) }
}

/**
 * @param {number} seq
 * @param {Entry[]} entries
 * @returns {Frame}
 */
export function frameOf(seq, entries) {
  return { seq, entries, tries: 0, due: true }
}

/** @param {Entry[]} entries */
export function charsOf(entries) {
  return entries.reduce((sum, { json }) => sum + json.length, 0)
}

/** A question that nobody waits for any more. @param {Entry} entry */
export function isExpired({ id, settle }) {
  return id !== undefined && !settle
}

/** @param {Entry} entry */
export function encode(entry) {
  return isExpired(entry) ? `${entry.json.slice(0, -1)},"expired":true}` : entry.json
}

/**
 * Makes another event with the same session, turn and times.
 * @param {Entry} entry
 * @param {string} type
 * @param {object} fields
 */
export function relatedEvent(entry, type, fields) {
  const { session, turn, at, mono } = JSON.parse(entry.json)
  return entryOf({ type, session, turn, at, mono, ...fields }, entry.lane)
}

/** A gap for each turn that these events belong to. @param {Entry[]} lost */
export function gapsFor(lost) {
  const turns = groupBy(
    lost.filter(({ type }) => type !== 'gap'),
    ({ session, turn }) => `${turn} ${session}`,
  )
  return turns.map((entries) => relatedEvent(entries[0], 'gap', { lost: entries.length }))
}

/** Keeps only the starts and ends of turns, with gaps for the other events. @param {Entry[]} entries */
export function outline(entries) {
  const kept = []
  /** @type {Entry[]} */
  let lost = []
  for (const entry of entries) {
    if (entry.type === 'turn_end') {
      kept.push(...gapsFor(lost.filter(({ session }) => session === entry.session)))
      lost = lost.filter(({ session }) => session !== entry.session)
    }
    if (OUTLINE.has(entry.type)) kept.push(entry)
    else lost.push(entry)
  }
  return [...kept, ...gapsFor(lost)]
}

/**
 * @param {Entry[]} entries
 * @param {(entry: Entry) => unknown} keyOf
 */
export function groupBy(entries, keyOf) {
  /** @type {Map<unknown, Entry[]>} */
  const groups = new Map()
  for (const entry of entries) {
    const group = groups.get(keyOf(entry))
    if (group) group.push(entry)
    else groups.set(keyOf(entry), [entry])
  }
  return [...groups.values()]
}
