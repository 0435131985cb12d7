// The load that tests/bench puts on each side. Usage: driver.js LOAD OPTIONS_AS_JSON. It prints JSON Lines.
import { setTimeout as sleep } from 'node:timers/promises'
import { open } from './sides.js'

const CALLS_PER_TURN = 12
const print = (value) => console.log(JSON.stringify(value))
const times = (count, make) => Array.from({ length: count }, make)

/** One side: `bridges` connections with `sessions` sessions on each, all in mid-turn. */
class Fleet {
  waits = []
  rates = []
  #next = 0

  static async start(side) {
    const { bridges = 1, sessions = 1 } = side
    const fleet = new Fleet()
    fleet.links = times(bridges, () => open(side))
    fleet.sessions = times(sessions, () => fleet.links.map((link) => link.session())).flat()
    // Sessions start at different places in their turns, as they would be found.
    await Promise.all(
      times(Math.min(fleet.sessions.length, 100), async (_, first) => {
        for (let n = first; n < fleet.sessions.length; n += 100) {
          for (let calls = 0; calls <= Math.floor(n / bridges) % 6; calls++) await fleet.sessions[n].call()
        }
      }),
    )
    return fleet
  }

  /** The next session in turn makes a call. */
  async call() {
    this.waits.push(await this.sessions[this.#next++ % this.sessions.length].call())
  }

  /** Keeps `inFlight` calls under way, each lane on its own share of the sessions. */
  async saturate(inFlight, seconds) {
    const began = performance.now()
    const before = this.waits.length
    await Promise.all(
      times(inFlight, async (_, lane) => {
        for (let n = lane; performance.now() - began < seconds * 1000; n += inFlight) {
          this.waits.push(await this.sessions[n % this.sessions.length].call())
        }
      }),
    )
    this.rates.push(((this.waits.length - before) * 1000) / (performance.now() - began))
  }

  /** Makes calls at a fixed rate, whether or not the earlier ones have been answered. */
  async pace(rate, seconds) {
    const began = performance.now()
    const calls = []
    while (calls.length < rate * seconds) {
      while (calls.length < (rate * (performance.now() - began)) / 1000) calls.push(this.call())
      await sleep(1)
    }
    await Promise.all(calls)
    this.rates.push((calls.length * 1000) / (performance.now() - began))
  }

  summary() {
    const at = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))]
    const { waits, rates } = this
    const warnings = this.links.flatMap((link) => link.warnings())
    this.waits = []
    this.rates = []
    return {
      calls: waits.length,
      p50: at(waits, 0.5),
      p99: at(waits, 0.99),
      max: at(waits, 1),
      rate: at(rates, 0.5),
      warnings,
    }
  }

  close() {
    return Promise.all(this.links.map((link) => link.close()))
  }
}

/** Gives each side its turn, round after round. The first tenth of the rounds only warms up. */
async function interleave(fleets, rounds, work) {
  for (let round = -Math.ceil(rounds / 10); round < rounds; round++) {
    if (!round) for (const fleet of Object.values(fleets)) fleet.summary()
    for (const [name, fleet] of Object.entries(fleets)) await work(fleet, name, round)
  }
  print(Object.fromEntries(Object.entries(fleets).map(([name, fleet]) => [name, fleet.summary()])))
}

const loads = {
  /** One call at a time. A side with `every` sits out the rounds in between. */
  latency: (fleets, { sides, rounds }) =>
    interleave(fleets, rounds, async (fleet, name, round) => {
      if (round % (sides[name].every ?? 1)) return
      for (let n = 0; n < 4 * CALLS_PER_TURN; n++) await fleet.call()
    }),

  /** With `halve`, that side then runs at half the rate that it reached. */
  async throughput(fleets, { inFlight, rounds, seconds, halve }) {
    let rate
    await interleave(fleets, rounds, async (fleet, name) => {
      await fleet.saturate(inFlight, seconds)
      if (name === halve) rate = fleet.rates.toSorted((a, b) => a - b)[fleet.rates.length >> 1]
    })
    if (!halve) return
    await fleets[halve].pace(rate / 2, rounds * seconds)
    print(fleets[halve].summary())
  },

  async paced({ sidecar }, { rate, seconds }) {
    print('started')
    await sidecar.pace(rate, seconds)
    print(sidecar.summary())
  },

  /** Sessions come, run three turns and go. After each batch it prints the memory that the bridge holds. */
  async churn({ sidecar }, { batches, sessionsPerBatch }) {
    const [link] = sidecar.links
    for (let batch = 0; batch < batches; batch++) {
      let left = sessionsPerBatch
      await Promise.all(
        times(32, async () => {
          while (left-- > 0) {
            const session = link.session()
            for (let n = 0; n < 3 * CALLS_PER_TURN; n++) await session.call()
            await session.close()
          }
        }),
      )
      globalThis.gc()
      const { heapUsed, external } = process.memoryUsage()
      print({ held: heapUsed + external, warnings: link.warnings() })
    }
  },
}

const options = JSON.parse(process.argv[3])
// The bridge's socket and timers do not keep a process alive.
const alive = setInterval(() => {}, 1000)
const fleets = {}
for (const [name, side] of Object.entries(options.sides)) fleets[name] = await Fleet.start(side)
await loads[process.argv[2]](fleets, options)
for (const fleet of Object.values(fleets)) await fleet.close()
clearInterval(alive)
