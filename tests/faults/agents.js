// One harness process: agents that write files through the real bridge. What really happens goes to a file at once.
// Usage: agents.js FOLDER TRUTH_FILE SEED DEADLINE_MS. On stdin, a number sets how far the clock is off; its end ends the work.
import { appendFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { Harness } from '../../bridge/test/harness.js'

const AGENTS = 4
const SLACK_MS = 25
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

/** A timer beside the question is its yardstick, so that a busy machine holds up both alike. */
async function timed(name, question) {
  const began = performance.now()
  const overdue = () => note({ overdue: name })
  let timer = setTimeout(() => {
    timer = setTimeout(() => (timer = setTimeout(overdue, SLACK_MS)), performance.now() - began - deadline + SLACK_MS)
  }, deadline + 2)
  const answer = await question
  clearTimeout(timer)
  longest = Math.max(longest, performance.now() - began)
  return answer
}

/** The tokens count as served once the bridge looks at them. */
function usageFor(turn, roll) {
  const [input, outputTokens] = [roll(5000), roll(500)]
  let served = false
  return {
    outputTokens,
    get inputTokens() {
      if (!served) {
        turn.steps += 1
        turn.tokens += input + outputTokens
        note({ ...turn, calls: [] })
      }
      served = true
      return input
    },
  }
}

async function work(agent, roll) {
  while (working) {
    const turn = { session: agent.id, turn: agent.turn + 1, steps: 0, tokens: 0, calls: [], began: monotonic() }
    note(turn)
    agent.begin()
    for (let left = 1 + roll(4); left; left--) {
      await timed(`${agent.id} turn ${turn.turn} step ${turn.steps + 1}`, agent.step({ usage: usageFor(turn, roll) }))
      for (let calls = 1 + roll(16); calls; calls--) {
        await sleep(roll(40))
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
