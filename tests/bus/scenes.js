// Scenes for the real bridge without dsh. Usage: scenes.js FOLDER SCENE. Each prints one line of JSON.
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { Harness } from '../../bridge/test/harness.js'

const [folder, scene] = process.argv.slice(2)
const alive = setInterval(() => {}, 1000)
const harness = new Harness(folder)
const say = (fact) => console.log(JSON.stringify({ ...fact, printed: harness.printed }))
const cue = () => once(process.stdin, 'data')
let reads = 0

function begin(id) {
  const agent = harness.agent(id)
  agent.begin()
  return agent
}

async function work(agent, steps) {
  for (let left = steps; left; left--) {
    await agent.step()
    const file_path = `f${++reads}`
    await agent.call('read', { file_path }, { isError: false, content: [{ type: 'text', text: file_path }] })
  }
}

const scenes = {
  async one_step() {
    const agent = begin(`agent-${process.pid}`)
    await work(agent, 1)
    await agent.end()
  },

  async long_turn() {
    const agent = begin('long')
    await work(agent, 1500)
    await agent.end()
  },

  async killed() {
    await work(begin('killed'), 10)
    process.kill(process.pid, 'SIGKILL')
  },

  /** Works through an outage, and goes on working while the backlog drains. */
  async backlog() {
    const agent = begin('busy')
    await work(agent, 3000)
    say({})
    while (!harness.printed.some((line) => line.includes('answers again'))) {
      await work(agent, 1)
      await sleep(50)
    }
    await agent.end()
  },

  /** A step before each cue and after the last. */
  async on_cue() {
    const agent = begin('cued')
    for (let cues = 3; cues; cues--) {
      await work(agent, 1)
      say({})
      await cue()
    }
    await work(agent, 1)
    await agent.end()
  },

  async stay() {
    await cue()
  },

  /** The mean wait for an answer, for one agent and for ten at once. */
  async distance() {
    const meanWait = async (agents) => {
      const waits = []
      const run = async (agent, n) => {
        await sleep(n * 8)
        for (let left = 15; left; left--) {
          await agent.step()
          await sleep(10)
          waits.push((await agent.call('read', { file_path: `f${++reads}` })).ms)
          await sleep(10)
        }
      }
      await Promise.all(Array.from({ length: agents }, (_, n) => run(begin(`${agents}-${n}`), n)))
      return waits.reduce((sum, ms) => sum + ms) / waits.length
    }
    say({ one: await meanWait(1), ten: await meanWait(10) })
  },
}

await scenes[scene]()
await harness.close()
say({ reads })
clearInterval(alive)
process.stdin.destroy()
