// Agents that share one bridge. Usage: agents.js FOLDER SECONDS COUNT... It prints each count's calls a second per agent.
import { setTimeout as sleep } from 'node:timers/promises'
import { open } from '../../bridge/bench/sides.js'

const [folder, seconds, ...counts] = process.argv.slice(2)
const CALLS_PER_TURN = 12

/** Whole turns only, so that every agent asks the same mix of questions. */
async function work(agent, number) {
  await agent.call()
  const began = performance.now()
  let calls = 0
  while (performance.now() - began < seconds * 1000 || calls % CALLS_PER_TURN) {
    // Each tool takes 0 to 22 ms. Agents that kept in step would share every frame, and hide any wait for one.
    await sleep(2 * ((5 * calls++ + number) % CALLS_PER_TURN))
    await agent.call()
  }
  return (calls * 1000) / (performance.now() - began)
}

// The bridge's socket and timers do not keep a process alive.
const alive = setInterval(() => {}, 1000)
const link = open({ kind: 'bridge', folder })
for (const count of counts.map(Number)) {
  const agents = Array.from({ length: count }, () => link.session())
  const rates = await Promise.all(agents.map(work))
  await Promise.all(agents.map((agent) => agent.close()))
  console.log(JSON.stringify({ rate: rates.reduce((a, b) => a + b) / count, warnings: link.warnings() }))
}
await link.close()
clearInterval(alive)
