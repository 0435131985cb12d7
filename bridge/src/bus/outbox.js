// Events on their way to the daemon. One numbered frame is under way at a time, and is sent until it is acknowledged.

/** The size of the longest event. The daemon refuses a frame above 4 MiB. */
export const MAX_EVENT_BYTES = (4 << 20) - 1024
const FRAME_EVENTS = 128
const FRAME_CHARS = 60_000
const MAX_EVENTS = 20_000
const MAX_CHARS = 16 << 20
const LINGER_MS = 5
const MAX_RESEND_MS = 1000
// A broker drops a message that is too long for it without a word. So a frame that is not short, and has gone
// unanswered this often, is withdrawn. The daemon then says whether it took effect, and if not it can be split.
const TRIES = 3
const SHORT_CHARS = 1024

/** @typedef {{json: string, expired: boolean, withdrawn?: boolean}} Entry */

export class Outbox {
  /** @type {Entry[]} */
  #queue = []
  #chars = 0
  #seq = 0
  /** @type {Entry[] | undefined} */
  #frame
  #frameChars = 0
  #maxFrameChars = FRAME_CHARS
  #tries = 0
  #urgent = false
  #flushing = false
  /** @type {NodeJS.Timeout | undefined} */
  #linger
  /** @type {NodeJS.Timeout | undefined} */
  #resend
  /** Called whenever the last event has been acknowledged. */
  onEmpty = () => {}
  /** Called before a frame is sent again. */
  onResend = () => {}

  /**
   * @param {(payload: string) => boolean} publish
   * @param {() => number} deadline
   */
  constructor(publish, deadline) {
    this.publish = publish
    this.deadline = deadline
  }

  get empty() {
    return !this.#frame && !this.#queue.length
  }

  /** Whether another event fits. The last quarter is kept for vital ones. @param {boolean} vital */
  hasRoom(vital) {
    const share = vital ? 1 : 0.75
    return this.#queue.length < MAX_EVENTS * share && this.#chars < MAX_CHARS * share
  }

  /** @param {Entry} entry */
  push(entry) {
    this.#queue.push(entry)
    this.#chars += entry.json.length
    this.#linger ??= setTimeout(() => this.hurry(), LINGER_MS).unref()
  }

  /** Sends what is queued once the promises that are ready have run, so that their events share the frame. */
  hurry() {
    this.#urgent = true
    if (this.#frame || this.#flushing) return
    this.#flushing = true
    queueMicrotask(() => process.nextTick(() => this.#flush()))
  }

  /** The frame under way, if it has this number. @param {number} seq */
  underWay(seq) {
    return seq === this.#seq ? this.#frame : undefined
  }

  acknowledge() {
    clearTimeout(this.#resend)
    this.#frame = undefined
    if (!this.#queue.length) {
      this.#maxFrameChars = FRAME_CHARS
      this.onEmpty()
    } else if (this.#urgent) this.#flush() // at once, so that the daemon works while dsh takes up the answers
  }

  /** The frame under way reached the daemon, which could not store it. */
  arrived() {
    this.#tries = Math.min(this.#tries, TRIES - 1)
  }

  /** The frame under way was withdrawn before it took effect. Returns its event, if that is too long by itself. */
  takeBack() {
    const frame = this.#frame ?? []
    if (frame.length > 1) this.#maxFrameChars = this.#frameChars / 2
    else if (frame[0].withdrawn) return frame[0]
    // The first time, the daemon may just have been away.
    else frame[0].withdrawn = true
    this.pushFront(frame)
  }

  /** @param {Entry[]} entries */
  pushFront(entries) {
    this.#queue.unshift(...entries)
    for (const { json } of entries) this.#chars += json.length
    this.#urgent = true
  }

  /** Sends the frame under way, or sends it again. */
  send() {
    if (!this.#frame) return
    if (this.#tries) this.onResend()
    const withdrawn = this.#tries >= TRIES && this.#frameChars > SHORT_CHARS
    const body = withdrawn ? '"withdrawn":true' : `"events":[${this.#frame.map(encode)}]`
    const sent = this.publish(`{"seq":${this.#seq},"sent":${Date.now()},${body}}`)
    const wait = Math.min((this.deadline() / 4) * 2 ** Math.max(0, this.#tries - 1), MAX_RESEND_MS)
    if (sent) this.#tries += 1
    clearTimeout(this.#resend)
    this.#resend = setTimeout(() => this.send(), wait).unref()
  }

  stop() {
    clearTimeout(this.#resend)
    this.#frame = undefined
    this.#queue = []
  }

  #flush() {
    this.#flushing = false
    if (this.#frame) return
    let count = 0
    let chars = 0
    for (const { json } of this.#queue) {
      if (count === FRAME_EVENTS || (count && chars + json.length > this.#maxFrameChars)) break
      count += 1
      chars += json.length
    }
    clearTimeout(this.#linger)
    this.#linger = undefined
    this.#urgent = count < this.#queue.length
    if (!count) return
    this.#frame = this.#queue.splice(0, count)
    this.#frameChars = chars
    this.#chars -= chars
    this.#seq += 1
    this.#tries = 0
    this.send()
  }
}

/** @param {Entry} entry */
function encode({ json, expired }) {
  return expired ? `${json.slice(0, -1)},"expired":true}` : json
}
