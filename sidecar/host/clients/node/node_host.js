// The part of a `Host` that is the same in every harness whose plugins have Node.js modules.
import { execFile } from 'node:child_process'
import { readdir, readFile, rename, writeFile } from 'node:fs/promises'
import { request } from 'node:http'
import { text } from 'node:stream/consumers'
import { pause } from './session.js'

const TICK_MS = 50
const MAX_OUTPUT_BYTES = 64 << 20

/** @type {Omit<import('./client.js').Host, 'show' | 'askPerson' | 'isHeadless' | 'setStatus' | 'abort' | 'root'>} */
export const nodeHost = {
  post,
  read: (path) => readFile(path, 'utf8'),
  write: (path, content) => writeFile(path, content, { mode: 0o600 }),
  rename,
  list: (path) => readdir(path, { withFileTypes: true }),
  run: ([program, ...args], stdin) =>
    new Promise((resolve, reject) => {
      const child = execFile(program, args, { maxBuffer: MAX_OUTPUT_BYTES }, (error, stdout) =>
        error ? reject(error) : resolve({ stdout }),
      )
      child.stdin?.on('error', () => {}).end(stdin)
    }),
  sleep: pause,
  job: async () => [process.env.SIDECAR_JOB, process.env.SIDECAR_JOB_REPORT],
}

/**
 * Posts to a Unix socket. The timeout is counted in ticks, so that it stands still while the harness blocks the thread.
 * @type {import('./client.js').Host['post']}
 */
function post(socketPath, path, body, timeoutMs) {
  /** @type {ReturnType<typeof setInterval>} */
  let timer
  return new Promise((resolve, reject) => {
    const sent = request({ socketPath, path, method: 'POST', agent: false }, (response) =>
      text(response).then((answer) => resolve({ status: response.statusCode ?? 0, text: answer }), reject),
    )
    let left = timeoutMs
    timer = setInterval(() => {
      left -= TICK_MS
      if (left > 0) return
      reject(new Error('timed out'))
      sent.destroy()
    }, TICK_MS)
    sent.on('error', reject).end(body)
  }).finally(() => clearInterval(timer))
}
