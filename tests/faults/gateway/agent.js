// One harness process with one session, which calls the gateway as Claude Code's mod or as Codex's hooks do.
// Usage: agent.js OPTIONS_AS_JSON. What really happens goes to a file at once, before the gateway can hear of it.
// A line on stdin has its next hook killed, and the end of stdin ends the work after the running turn.
import { appendFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { Hooks } from './hooks.js'
import { Mod } from './mod.js'

/** Its `serial` is that of its first turn. Each step of a turn has that many tokens of output, which are free. */
const options = JSON.parse(process.argv.at(-1))
const note = (fact) => appendFileSync(options.truth, `${JSON.stringify(fact)}\n`)
/** Seconds on the clock that Python's `time.monotonic` reads. */
const monotonic = () => Number(process.hrtime.bigint()) / 1e9
let [working, answered, state] = [true, true, options.serial]
const roll = (n) => {
  state = (state * 48271) % 2147483647
  return state % n
}

async function runTurn(harness, serial) {
  const tell = (fact, more) => note({ fact, serial, at: monotonic(), ...more })
  harness.onKilledHook = (event) => tell('killed hook', { event })
  tell('begun', { session: options.session, kind: options.kind })
  let stopped = await harness.begin(`turn-${serial}`)
  for (let left = options.steps ?? 1 + roll(7); left && !stopped; left--) {
    const step = await harness.askStep()
    if (step.stopped) {
      stopped = true
      break
    }
    // With no answers to wait for, agents at full pace would starve a server that is starting.
    await sleep(roll(options.pace_ms * (answered ? 1 : 4)))
    tell('step', { answered: step.answered, cause: harness.fault })
    harness.reply({ input: 100, output: serial })
    for (let calls = options.calls ?? 1 + roll(2); calls && !stopped; calls--) {
      const id = `call-${serial}-${left}-${calls}`
      const verdict = await harness.askCall(id)
      tell(verdict.denied ? 'denied' : 'ran', { answered: verdict.answered, cause: harness.fault })
      stopped = verdict.stopped
      answered = verdict.answered
      if (!verdict.denied) await harness.finishCall(id)
    }
    harness.endStep()
  }
  await harness.end(stopped)
  tell('ended', { stopped })
  return stopped
}

const harness = options.kind === 'codex' ? new Hooks(options) : new Mod(options)
const input = createInterface({ input: process.stdin })
input.on('line', () => harness.killNextHook(roll(100) / 100)).on('close', () => (working = false))
for (let turn = 0; working && turn < options.turns; turn++)
  await runTurn(harness, options.serial + turn)
await harness.exit()
process.exit(0)
