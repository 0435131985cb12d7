// The real bridge with the test in the daemon's place, and a clock that the test moves.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setImmediate as settle } from 'node:timers/promises'
import { Connection } from '../src/bus/connection.js'
import { Harness } from './harness.js'

export const DEADLINE_MS = 1000
const TOOLS = { bash: { text: ['command'] } }

/** Moves the clock in small steps, and lets promises run between them. */
export async function pass(t, ms = 0) {
  await settle()
  for (let left = ms; left > 0; left -= 50) {
    t.mock.timers.tick(Math.min(left, 50))
    await settle()
  }
  await settle()
}

/** `result` is set once the promise has resolved. */
export function watch(promise) {
  const seen = {}
  promise.then((result) => Object.assign(seen, { result, done: true }))
  return seen
}

export class Stage {
  /** Every frame that was published, copies too. */
  frames = []
  /** The events of the frames that `serve` acknowledged. */
  events = []
  #served = 0

  constructor(t, settings = {}, { up = true } = {}) {
    const folder = mkdtempSync(join(tmpdir(), 'bridge-'))
    t.after(() => rmSync(folder, { recursive: true }))
    writeFileSync(join(folder, 'settings.json'), JSON.stringify({ tools: TOOLS, ...settings }))
    t.mock.timers.enable({ apis: ['setTimeout'] })
    const opened = t.mock.method(Connection.prototype, 'open', () => {})
    t.mock.method(Connection.prototype, 'publish', (_, payload) => this.frames.push(JSON.parse(payload)))
    Object.assign(this, { t, folder, harness: new Harness(folder) })
    this.bus = opened.mock.calls[0].this.listener
    if (up) this.bus.status({ up: true })
    this.agent = this.harness.agent('root')
    this.agent.begin()
  }

  /** Answers until the bridge has nothing left to say. `judge` gives the command for a question. */
  async serve(judge = () => ({ command: 'allow' })) {
    for (await pass(this.t, 5); this.frames.at(-1).seq > this.#served; await pass(this.t, 5)) {
      const { seq, events = [], withdrawn } = this.frames.at(-1)
      const questions = events.filter(({ id, expired }) => id && !expired)
      this.#served = seq
      this.events.push(...events)
      this.bus.reply({ seq, withdrawn, commands: questions.map((asked) => ({ question: asked.id, ...judge(asked) })) })
    }
  }

  reported(type) {
    return this.events.filter((event) => event.type === type)
  }
}
