// Agents that write files through the real bridge until a line arrives on stdin, and then print what really happened.
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { Harness } from '../../bridge/test/harness.js'

const BRIDGES = 3
const AGENTS = 4
const SLACK_MS = 25
const FAILED = { isError: true, content: [] }
const [folder, seed, deadline] = [process.argv[2], ...process.argv.slice(3).map(Number)]
const report = { turns: [], overdue: 0, longest_ms: 0 }
let working = true

/** Park and Miller's generator. It gives whole numbers below `n`. */
function dice(state) {
  return (n) => {
    state = (state * 48271) % 2147483647
    return state % n
  }
}

/** A timer beside the question is its yardstick, so that a busy machine holds up both alike. */
async function timed(question) {
  const began = performance.now()
  const overdue = () => report.overdue++
  let timer = setTimeout(() => {
    timer = setTimeout(() => (timer = setTimeout(overdue, SLACK_MS)), performance.now() - began - deadline + SLACK_MS)
  }, deadline + 2)
  const answer = await question
  clearTimeout(timer)
  report.longest_ms = Math.max(report.longest_ms, performance.now() - began)
  return answer
}

async function work(agent, roll) {
  while (working) {
    agent.begin()
    const turn = { session: agent.id, turn: agent.turn, steps: 0, tokens: 0, calls: [] }
    for (let left = 1 + roll(4); left; left--) {
      const usage = { inputTokens: roll(5000), outputTokens: roll(500) }
      await timed(agent.step({ usage }))
      turn.steps += 1
      turn.tokens += usage.inputTokens + usage.outputTokens
      for (let calls = 1 + roll(16); calls; calls--) {
        await sleep(roll(40))
        const [file, fails] = [`f${roll(18)}`, roll(10) === 0]
        const args = { file_path: file, content: `${roll(1e9)}` }
        const { id, denial = '' } = await timed(agent.call('write', args, fails ? FAILED : undefined))
        turn.calls.push({ id, file, fails, denial })
      }
    }
    await agent.end()
    report.turns.push(turn)
  }
}

const bridges = Array.from({ length: BRIDGES }, () => new Harness(folder))
process.stdin.once('data', () => (working = false))
const closed = once(process.stdin, 'end')
const agents = Array.from({ length: BRIDGES * AGENTS }, (_, n) => bridges[n % BRIDGES].agent(`agent-${n}`))
await Promise.all(agents.map((agent, n) => work(agent, dice((seed % 1e6) * 100 + n + 1))))
console.log(JSON.stringify(report))
await closed
await Promise.all(bridges.map((bridge) => bridge.close()))
