// One bridge's spool: a journal of what the daemon has not acknowledged. docs/extending.md has the format.
// A frame is written down before it is sent. Whoever takes over sends the same events under the same name and number,
// and so the daemon can tell a copy. Of a call's text, only what `forDisk` keeps is written.
import * as fs from 'node:fs'
import { dirname } from 'node:path'
import { getSystemErrorMap } from 'node:util'
import { forDisk } from '../../../sidecar/host/clients/js/shell_text.js'
import { entryOf, frameOf, relatedEvent } from './entries.js'
import { release } from './spool_folder.js'

const REWRITE_CHARS = 24 << 20

/** @typedef {import('./entries.js').Backlog} Backlog */
/** @typedef {import('./entries.js').Entry} Entry */
/** @typedef {import('./entries.js').Frame} Frame */

/** Writes and reads one spool. Only `read` throws. A failed write deletes the file, which could count events twice. */
export class Spool {
  /** @type {number | undefined} */
  #handle
  #number = 0
  #chars = 0

  /**
   * @param {string} file
   * @param {(cause: string) => void} [failed]
   */
  constructor(file, failed = () => {}) {
    this.file = file
    this.failed = failed
  }

  get isOpen() {
    return this.#handle !== undefined
  }

  get isLong() {
    return this.#chars > REWRITE_CHARS
  }

  /** Reads a file that another process wrote, and opens it for appending. @returns {Backlog} */
  read() {
    const content = fs.readFileSync(this.file)
    // Its writer may have died in mid-line.
    const whole = content.subarray(0, content.lastIndexOf('\n') + 1)
    const { damaged, ...backlog } = this.#replay(whole.toString().split('\n').slice(0, -1))
    fs.truncateSync(this.file, whole.length)
    this.#handle = fs.openSync(this.file, 'a')
    if (damaged) {
      // A line that cannot be read may have belonged to any turn in the file.
      const marked = (/** @type {Entry} */ end) => [relatedEvent(end, 'gap', { lost: 1 }), end]
      backlog.queue = backlog.queue.flatMap((entry) => (entry.type === 'turn_end' ? marked(entry) : entry))
      this.rewrite(backlog)
    }
    return backlog
  }

  /** Starts the file afresh. @param {Backlog} backlog */
  rewrite({ seq, frames, queue }) {
    const draft = `${this.file}.new`
    const record = (/** @type {Entry} */ entry) => this.#record(entry)
    const open = frames.filter(({ settled, withdrawn }) => withdrawn || !settled)
    const lines = open.flatMap((frame) => [...frame.entries.map(record), framing(frame)])
    this.#close()
    this.#chars = 0
    try {
      fs.mkdirSync(dirname(this.file), { recursive: true, mode: 0o700 })
      this.#handle = fs.openSync(draft, 'w', 0o600)
      this.#write([...lines, `{"last":${seq}}`, ...queue.map(record)].join('\n'))
      fs.renameSync(draft, this.file)
    } catch (error) {
      attempt(() => fs.rmSync(draft))
      this.#fail(error)
    }
  }

  /** @param {Entry} entry */
  add(entry) {
    if (this.isOpen) this.#append(this.#record(entry))
  }

  /** @param {Frame} frame */
  frame(frame) {
    if (this.isOpen) this.#append(framing(frame))
  }

  /** @param {number} seq */
  done(seq) {
    if (this.isOpen) this.#append(`{"done":${seq}}`)
  }

  /** Leaves an empty file. Should the process die, a drainer then makes up for a last will that may be lost. */
  clear() {
    this.#close()
    this.#chars = 0
    try {
      fs.mkdirSync(dirname(this.file), { recursive: true, mode: 0o700 })
      fs.writeFileSync(this.file, '', { mode: 0o600 })
    } catch {
      this.remove()
    }
  }

  touch() {
    attempt(() => fs.utimesSync(this.file, new Date(), new Date()))
  }

  remove() {
    this.#close()
    attempt(() => fs.rmSync(this.file))
  }

  /** Leaves the file to a drainer. */
  release() {
    this.#close()
    attempt(() => release(this.file))
  }

  /** @param {string[]} lines */
  #replay(lines) {
    /** @type {Map<number, Entry>} */
    const entries = new Map()
    /** @type {Map<number, Frame>} */
    const frames = new Map()
    let [latest, damaged] = [0, false]
    for (const line of lines) {
      try {
        const { n, event, seq, of, done, last } = JSON.parse(line)
        if (Number.isInteger(n) && typeof event.session === 'string') {
          entries.set(n, { ...entryOf(event), number: n })
          this.#number = Math.max(this.#number, n)
        } else if (Number.isInteger(seq)) {
          const framed = of.flatMap((/** @type {number} */ number) => entries.get(number) ?? [])
          for (const number of of) entries.delete(number)
          frames.set(seq, frameOf(seq, framed))
          latest = seq
        } else if (Number.isInteger(done)) frames.delete(done)
        else if (Number.isInteger(last)) latest = last
        else damaged = true
      } catch {
        damaged = true
      }
    }
    return { seq: latest, frames: [...frames.values()], queue: [...entries.values()], damaged }
  }

  /** @param {Entry} entry */
  #record(entry) {
    entry.number = ++this.#number
    const { json } = entry
    const isCall = entry.type === 'tool_call'
    const bare = isCall ? JSON.stringify(forDisk(JSON.parse(json))) : json
    return `{"n":${entry.number},"event":${bare}}`
  }

  /** @param {string} line */
  #append(line) {
    try {
      this.#write(line)
    } catch (error) {
      this.#fail(error)
    }
  }

  /** @param {string} lines */
  #write(lines) {
    fs.writeFileSync(/** @type {number} */ (this.#handle), `${lines}\n`)
    this.#chars += lines.length
  }

  /** @param {any} error */
  #fail(error) {
    this.remove()
    this.failed(`cannot write to ${dirname(this.file)}: ${getSystemErrorMap().get(error.errno)?.[1] ?? error.message}`)
  }

  #close() {
    const handle = this.#handle
    this.#handle = undefined
    if (handle !== undefined) attempt(() => fs.closeSync(handle))
  }
}

/** @param {Frame} frame */
function framing({ seq, entries }) {
  return JSON.stringify({ seq, of: entries.map(({ number }) => number) })
}

/** @param {() => void} work */
function attempt(work) {
  try {
    work()
  } catch {
    // Nothing more can be done about the file.
  }
}
