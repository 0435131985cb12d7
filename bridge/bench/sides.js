// Each side opens sessions. A session's `call()` makes its next tool call, and gives the milliseconds that it waited.
import { spawnSync } from 'node:child_process'
import http from 'node:http'
import { Recorder } from '../src/recorder.js'
import { Harness } from '../test/harness.js'
import { result, steps } from './work.js'

// No side saves files, and this work has none. The wait for checkpoints has a benchmark of its own.
Recorder.prototype.record = async () => ({})

let sessions = 0

function session(turn) {
  const id = `session-${process.pid}-${++sessions}`
  let calls
  return {
    async call() {
      const next = await calls?.next()
      if (next && !next.done) return next.value
      calls = turn(id)
      return (await calls.next()).value
    },
    async close() {
      while (calls && !(await calls.next()).done);
    },
  }
}

/** The real bridge, in front of the daemon or the echo. */
function bridge({ folder }) {
  const harness = new Harness(folder)
  return {
    /** Lines that the bridge printed. It prints one for each missed deadline. */
    warnings: () => harness.printed,
    close: () => harness.close(),
    session() {
      let agent
      const opened = session(async function* (id) {
        agent ??= harness.agent(id)
        agent.begin()
        for (const step of steps()) {
          await agent.step({ text: 'Here is what I will try next.' })
          for (const [tool, args] of step) {
            const { denial, ms } = await agent.call(tool, args, result())
            if (denial) throw new Error(denial)
            yield ms
          }
        }
        await agent.end()
      })
      return { ...opened, close: () => opened.close().then(() => agent?.dispose()) }
    },
  }
}

function opa({ url }) {
  const agent = new http.Agent({ keepAlive: true, noDelay: true })
  const post = (input) =>
    new Promise((resolve, reject) => {
      const request = http.request(url, { method: 'POST', agent }, (response) => {
        let body = ''
        response.on('data', (chunk) => (body += chunk)).on('end', () => resolve(JSON.parse(body).result))
      })
      request.on('error', reject).end(JSON.stringify({ input }))
    })
  return {
    warnings: () => [],
    close: () => agent.destroy(),
    session: () =>
      session(async function* () {
        const state = { files: [], mutations: 0, bytes: 0 }
        for (const [tool, args] of steps().flat()) {
          const began = performance.now()
          const crossed = await post({ tool, args, state })
          const ms = performance.now() - began
          if (crossed.length) throw new Error(crossed)
          const text = args.content ?? args.new_string
          if (text) {
            state.files.push(args.file_path)
            state.mutations += 1
            state.bytes += text.length
          }
          yield ms
        }
      }),
  }
}

function hook({ command: [program, ...words] }) {
  let turns = 0
  return {
    warnings: () => [],
    close() {},
    session: () =>
      session(async function* () {
        const turn = ++turns
        for (const [tool, args] of steps().flat()) {
          const began = performance.now()
          const { status, stdout, stderr } = spawnSync(program, words, { input: JSON.stringify({ turn, tool, args }) })
          if (status || stdout.length) throw new Error(`${stdout}${stderr}`)
          yield performance.now() - began
        }
      }),
  }
}

export function open(side) {
  return { bridge, opa, hook }[side.kind](side)
}
