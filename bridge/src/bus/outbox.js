// Packs events into numbered frames, and sends each frame until the daemon replies to it.
// sidecar/host/link/outbox.py is the same for the gateway.
import { charsOf, encode, entryOf, frameOf, gapsFor, groupBy, isExpired, relatedEvent } from './entries.js'

/** The size of the longest event. The daemon refuses a frame above 4 MiB. */
export const MAX_EVENT_BYTES = (4 << 20) - 1024
const FRAME_EVENTS = 512
const FRAME_CHARS = 60_000
/** Many questions at once go in several frames, so that the daemon judges some while dsh acts on the others. */
const FRAME_QUESTIONS = 32
const MAX_EVENTS = 20_000
const MAX_CHARS = 16 << 20
/** The frames in flight while no question waits. The next question will have to follow them. */
const BACKGROUND_FRAMES = 4
/** The same while a question waits behind its own session's backlog. */
const URGENT_FRAMES = 12
const LINGER_MS = 5
const MAX_RESEND_MS = 1000
// A broker drops a message that is too long for it silently. So a frame that is not short, and has gone
// unanswered this often, is withdrawn. The daemon then says whether it took effect, and if not it can be split.
const TRIES = 3
const SHORT_CHARS = 1024
const BROKER_LIMIT = 'the broker drops long messages; raise its limit to 4 MiB'

/** @typedef {import('./entries.js').Entry} Entry */
/** @typedef {import('./entries.js').Frame} Frame */
/** @typedef {import('../wire.js').Reply} Reply */

export class Outbox {
  /** How many frames may be in flight. */
  window = 1
  /** Called when events were given up. @type {(cause: string) => void} */
  onLoss = () => {}
  /** Called before a frame that got no reply is sent again. */
  onResend = () => {}
  #spool
  #chars
  #maxFrameChars = FRAME_CHARS
  #flushScheduled = false
  #stopped = false
  /** @type {NodeJS.Timeout | undefined} */
  #linger
  /** @type {NodeJS.Timeout | undefined} */
  #resend

  /**
   * @param {(payload: string) => boolean} publish
   * @param {() => number} deadline
   * @param {import('./spool.js').Spool} spool
   * @param {import('./entries.js').Backlog} [backlog]
   */
  constructor(publish, deadline, spool, backlog = { seq: 0, frames: [], queue: [] }) {
    this.publish = publish
    this.deadline = deadline
    this.backlog = backlog
    this.#spool = spool
    this.#chars = charsOf(backlog.queue)
  }

  get empty() {
    return !this.backlog.frames.length && !this.backlog.queue.length
  }

  /** Nothing is held back or had to be sent twice, and dsh has gone past no question that the daemon may lack. */
  get hasKeptUp() {
    const { queue, frames } = this.backlog
    return !queue.length && frames.every(({ tries, due, entries }) => tries === 1 && !due && !entries.some(isExpired))
  }

  pending() {
    return this.backlog.frames.flatMap(({ entries }) => entries).concat(this.backlog.queue)
  }

  /** Whether another event fits. The last quarter is kept for essential ones. @param {boolean} essential */
  hasRoom(essential) {
    const share = essential ? 1 : 0.75
    return this.backlog.queue.length < MAX_EVENTS * share && this.#chars < MAX_CHARS * share
  }

  /** @param {Entry} entry */
  push(entry) {
    this.backlog.queue.push(entry)
    this.#chars += entry.json.length
    this.#spool.add(entry)
    this.#linger ??= setTimeout(() => this.flushSoon(), LINGER_MS).unref()
  }

  /** Sends what is queued once the promises that are ready have run, so that their events share the frame. */
  flushSoon() {
    if (this.#flushScheduled) return
    this.#flushScheduled = true
    queueMicrotask(() => process.nextTick(() => this.flush()))
  }

  /** Sends the last will in a frame, which is acknowledged. Call it when the outbox is empty. */
  sendGone() {
    this.backlog.frames.push({ ...frameOf(++this.backlog.seq, []), gone: true })
    this.flush()
  }

  /** Sends all that is in flight again, for a daemon that has just appeared. */
  resend() {
    for (const frame of this.backlog.frames) frame.due = true
    this.flush()
  }

  flush() {
    const { backlog } = this
    clearTimeout(this.#linger)
    this.#linger = undefined
    this.#flushScheduled = false
    if (this.#stopped) return
    const open = this.#unanswered()
    // A later frame may be making the broker hang up before the first one's reply comes.
    const room = open[0]?.tries >= TRIES ? 1 : this.window
    for (const frame of open.slice(0, room)) if (frame.due && !this.#send(frame)) return
    if (open.some(({ due }) => due)) return
    for (let entries = this.#nextEntries(); entries.length; entries = this.#nextEntries()) {
      const [frame, taken] = [frameOf(++backlog.seq, entries), new Set(entries)]
      backlog.queue = backlog.queue.filter((entry) => !taken.has(entry))
      backlog.frames.push(frame)
      this.#chars -= charsOf(entries)
      this.#spool.frame(frame)
      if (!this.#send(frame)) return
    }
  }

  /** The frame with this number, if it has no reply yet. @param {number} seq */
  inFlight(seq) {
    return this.#stopped ? undefined : this.backlog.frames.find((frame) => frame.seq === seq && !frame.settled)
  }

  /**
   * @param {Frame} frame
   * @param {Reply} reply
   */
  receive(frame, reply) {
    const [first] = this.#unanswered()
    if (reply.error || reply.early || (reply.refused && frame !== this.backlog.frames[0])) {
      frame.tries = Math.min(frame.tries, TRIES - 1)
      frame.due = frame !== first
      if (reply.early && first.tries === 1) this.#send(first)
      return
    }
    frame.settled = true
    frame.withdrawn = reply.withdrawn
    if (!reply.withdrawn) {
      this.#spool.done(frame.seq)
      this.#answer(frame, reply)
    }
    this.#advance()
    if (frame === first) this.#scheduleResend()
    // Events that still linger will share a frame with the next question.
    if (!this.#linger || this.backlog.frames.some(({ due }) => due) || this.window === 1) this.flush()
  }

  stop() {
    this.#stopped = true
    clearTimeout(this.#resend)
  }

  #unanswered() {
    return this.backlog.frames.filter(({ settled }) => !settled)
  }

  /** The next frame's events, if one may go. Those of the lanes in which a question waits go first. */
  #nextEntries() {
    let { frames, queue } = this.backlog
    if (!queue.length || frames.length >= this.window || frames.some(({ withdrawn }) => withdrawn)) return []
    const asking = new Set(queue.filter(({ settle }) => settle).map(({ lane }) => lane))
    if (asking.size && (queue.length > FRAME_EVENTS || this.#chars > this.#maxFrameChars)) {
      const lanes = groupBy(queue, ({ lane }) => lane).filter(([{ lane }]) => asking.has(lane))
      queue = lanes.sort((one, other) => one.length - other.length).flat()
    }
    const chosen = []
    let [chars, questions] = [0, 0]
    for (const entry of queue) {
      chars += entry.json.length
      if (questions === FRAME_QUESTIONS && frames.length + 1 < this.window) break
      if (entry.settle) questions += 1
      if (chosen.length === FRAME_EVENTS || (chosen.length && chars > this.#maxFrameChars)) break
      chosen.push(entry)
    }
    const hasTurn = frames.length < (asking.size ? URGENT_FRAMES : BACKGROUND_FRAMES)
    return hasTurn || chosen.some(({ settle }) => settle) ? chosen : []
  }

  /** @param {Frame} frame */
  #send(frame) {
    const [oldest] = this.backlog.frames
    const isFirst = frame === this.#unanswered()[0]
    const withdraws = oldest.withdrawn || (isFirst && frame.tries >= TRIES && charsOf(frame.entries) > SHORT_CHARS)
    const body = withdraws ? '"withdrawn":true' : frame.gone ? '"gone":true' : `"events":[${frame.entries.map(encode)}]`
    const sent = this.publish(`{"seq":${frame.seq},"oldest":${oldest.seq},"sent":${Date.now()},${body}}`)
    frame.due = !sent
    if (sent) frame.tries += 1
    if (isFirst) this.#scheduleResend()
    return sent
  }

  /** Sets the timer that resends the first frame. The daemon says which of the others came too early. */
  #scheduleResend() {
    clearTimeout(this.#resend)
    const [first] = this.#unanswered()
    if (!first) return
    const wait = Math.min((this.deadline() / 4) * 2 ** Math.max(0, first.tries - 2), MAX_RESEND_MS)
    this.#resend = setTimeout(() => {
      this.onResend()
      this.#send(first)
    }, wait).unref()
  }

  /**
   * @param {Frame} frame
   * @param {Reply} reply
   */
  #answer({ entries }, { commands = [], refused }) {
    for (const entry of entries) {
      if (entry.id === undefined) continue
      const own = commands.filter(({ question }) => question === entry.id)
      if (entry.settle) {
        entry.settle(own.length ? own : `the daemon refused a question: ${refused ?? 'its log has the cause'}`)
        continue
      }
      const status = entry.cancelled ? 'cancelled' : 'late'
      for (const { command, decisions } of own) {
        if (decisions) this.push(relatedEvent(entry, 'applied', { command, decisions, status }))
      }
    }
    if (!refused) return
    // Gaps go first: behind the start of the next turn they would mark nothing.
    this.#putBack(gapsFor(entries))
    this.onLoss(`the daemon refused them: ${refused}`)
  }

  /** Drops answered frames, and queues again the events of a withdrawn frame and of those that followed it. */
  #advance() {
    const { frames } = this.backlog
    while (frames[0]?.settled && !frames[0].withdrawn) frames.shift()
    if (this.empty) this.#maxFrameChars = FRAME_CHARS
    if (!frames.length || this.#unanswered().length) return
    const [first, ...others] = frames.splice(0)
    const following = others.flatMap(({ withdrawn, entries }) => (withdrawn ? entries : []))
    this.#putBack([...this.#shorten(first), ...following])
  }

  /** @param {Frame} frame */
  #shorten({ entries }) {
    if (!entries.some(({ withdrawn }) => withdrawn)) {
      // The first time, the daemon may just have been away.
      for (const entry of entries) entry.withdrawn = true
      return entries
    }
    if (entries.length > 1) {
      this.#maxFrameChars = charsOf(entries) / 2
      return entries
    }
    const [entry] = entries
    entry.settle?.(BROKER_LIMIT)
    this.onLoss(BROKER_LIMIT)
    // Without its text a call still counts in the ledger, but it cannot be judged.
    const bare = entryOf({ ...JSON.parse(entry.json), text: undefined, sizes: undefined }, entry.lane)
    return [...gapsFor(entries), ...(bare.json.length < entry.json.length ? [bare] : [])]
  }

  /** @param {Entry[]} entries */
  #putBack(entries) {
    this.backlog.queue = entries.concat(this.backlog.queue)
    this.#chars += charsOf(entries)
    if (this.#spool.isOpen) this.#spool.rewrite(this.backlog)
  }
}
