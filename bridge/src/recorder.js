// Runs the sidecar's checkpoint recorder as a child of dsh, and exchanges lines of JSON with it. It needs no daemon.
import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'

/** The recorder gives up on a save well before this. */
const ANSWER_MS = 120_000
const IDLE_MS = 300_000

/** @typedef {import('../../sidecar/host/clients/js/checkpoints.js').Recorded} Recorded */

export class Recorder {
  /** @type {Child | undefined} */
  #child
  #files

  /** @param {import('./files.js').Files} files */
  constructor(files) {
    this.#files = files
  }

  /**
   * Rejects if the recorder cannot be started, dies or hangs. The next request starts another.
   * @param {object} request
   */
  async record(request) {
    if (!this.#child?.open) this.#child = new Child(this.#files.recorder())
    return this.#child.ask({ ...request, harness: 'dsh', pid: process.pid })
  }

  /** The recorder finishes what it was asked, and exits. */
  close() {
    this.#child?.close()
  }
}

class Child {
  open = true
  #asked = 0
  /** @type {Map<number, (reply?: Recorded) => void>} */
  #waiting = new Map()
  #process
  #idle = setTimeout(() => this.close(), IDLE_MS).unref()

  /** @param {string[]} command */
  constructor([program, ...args]) {
    // In a group of its own, Ctrl-C does not reach it.
    const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'ignore'], detached: true, windowsHide: true })
    this.#process = child
    child.on('error', () => this.#lose()).on('close', () => this.#lose())
    child.stdin.on('error', () => {})
    createInterface(child.stdout).on('line', (line) => {
      try {
        const reply = JSON.parse(line)
        this.#waiting.get(reply.id)?.(reply)
      } catch {
        // Python's start-up may print something of its own.
      }
    })
    // Only a request's timer keeps dsh alive.
    for (const handle of [child, child.stdin, child.stdout]) /** @type {any} */ (handle).unref()
  }

  /**
   * @param {object} request
   * @returns {Promise<Recorded>}
   */
  ask(request) {
    const id = ++this.#asked
    this.#idle.refresh()
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.#process.kill('SIGKILL'), ANSWER_MS)
      this.#waiting.set(id, (reply) => {
        clearTimeout(timer)
        this.#waiting.delete(id)
        if (reply) resolve(reply)
        else reject(new Error('the recorder has gone'))
      })
      this.#process.stdin.write(`${JSON.stringify({ ...request, id })}\n`)
    })
  }

  close() {
    this.open = false
    this.#process.stdin.end()
  }

  #lose() {
    this.open = false
    for (const settle of this.#waiting.values()) settle()
  }
}
