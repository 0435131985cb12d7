// One harness process: agents that write files through the real bridge. What really happens goes to a file at once.
// Usage: agents.js FOLDER TRUTH_FILE SEED DEADLINE_MS. On stdin, a number sets how far the clock is off; its end ends the work.
import { appendFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { Recorder } from '../../bridge/src/recorder.js'
import { Harness } from '../../bridge/test/harness.js'

// The deadline is the daemon's, and begins after a call's checkpoint. Even with checkpoints off, the recorder is asked.
Recorder.prototype.record = async () => ({})

const AGENTS = 4
const SLACK_MS = 50
const TICK_MS = 5
const FAILED = { isError: true, content: [] }
const [folder, truth, seed, deadline] = [...process.argv.slice(2, 4), ...process.argv.slice(4).map(Number)]
const note = (fact) => appendFileSync(truth, `${JSON.stringify(fact)}\n`)
/** Seconds on the clock that Python's `time.monotonic` reads. */
const monotonic = () => Number(process.hrtime.bigint()) / 1e9
const trueNow = Date.now
let [working, skew, longest] = [true, 0, 0]
Date.now = () => trueNow() + skew

/** Park and Miller's generator. It gives whole numbers below `n`. */
function dice(state) {
  return (n) => {
    state = (state * 48271) % 2147483647
    return state % n
  }
}

/** Timers beside the question are its yardstick, so that a busy machine holds up both alike. */
async function timed(name, question) {
  const began = performance.now()
  const slack = (ticks) => {
    if (ticks) timer = setTimeout(slack, TICK_MS, ticks - 1)
    else note({ overdue: name })
  }
  let timer = setTimeout(() => {
    timer = setTimeout(slack, performance.now() - began - deadline, SLACK_MS / TICK_MS)
  }, deadline + 2)
  const answer = await question
  clearTimeout(timer)
  longest = Math.max(longest, performance.now() - began)
  return answer
}

/** A provider bills a request as it takes it, and the counts reach the harness only at the end of the reply. */
async function serve(turn, roll) {
  const usage = { inputTokens: roll(5000), outputTokens: roll(500) }
  turn.steps += 1
  turn.tokens += usage.inputTokens + usage.outputTokens
  note({ ...turn, calls: [] })
  await sleep(roll(60))
  return usage
}

/** Takes a step. Its question has been answered, or given up, when the provider gets the request. */
async function step(agent, turn, roll) {
  let done
  const asked = new Promise((resolve) => {
    const usage = () => {
      resolve()
      return serve(turn, roll)
    }
    done = agent.step({ usage }).finally(resolve)
  })
  await timed(`${agent.id} turn ${turn.turn} step ${turn.steps + 1}`, asked)
  await done
}

async function work(agent, roll) {
  // Before its first question, the bridge waits for the daemon's first word.
  const plan = async () => ({ kind: 'enter', messages: [{}] })
  await timed(`${agent.id} at its start`, harness.emit('agent/pre-step', { agent }, plan))
  while (working) {
    const turn = { session: agent.id, turn: agent.turn + 1, steps: 0, tokens: 0, calls: [], began: monotonic() }
    note(turn)
    agent.begin()
    for (let left = 1 + roll(5); left; left--) {
      await step(agent, turn, roll)
      for (let calls = 1 + roll(12); calls; calls--) {
        // With no answers to wait for, an agent at full pace would starve the daemon that is starting.
        await sleep(roll(harness.printed.at(-1)?.includes('is not guarding') ? 300 : 40))
        const [file, fails] = [`f${roll(18)}`, roll(10) === 0]
        const args = { file_path: file, content: `${roll(1e9)}` }
        const name = `${agent.id} turn ${turn.turn} call ${turn.calls.length + 1}`
        const { id, denial = '' } = await timed(name, agent.call('write', args, fails ? FAILED : undefined))
        turn.calls.push({ id, file, fails, denial })
      }
    }
    await agent.end()
    note({ ...turn, ended: monotonic(), longest })
  }
}

createInterface({ input: process.stdin })
  .on('line', (line) => (skew = Number(line)))
  .on('close', () => (working = false))
const harness = new Harness(folder)
const agents = Array.from({ length: AGENTS }, (_, n) => harness.agent(`agent-${seed}-${n}`))
await Promise.all(agents.map((agent, n) => work(agent, dice(seed * AGENTS + n + 1))))
// The bridge's timers and sockets leave it to the harness to keep the process alive.
const alive = setInterval(() => {}, 1000)
await harness.close()
clearInterval(alive)
