// Connects to the broker, and reconnects whenever that breaks. The only module that knows the `mqtt` package.
import { randomBytes } from 'node:crypto'
import { MqttClient } from 'mqtt'
import { dial, explain } from './dial.js'

const RETRY_MS = 250
const CONNECT_MS = 5000
const NOT_AUTHORISED = [4, 5]
const MAX_UNSENT_BYTES = 1 << 20
const GONE = '{"gone":true}'
/** As `REVISION` in sidecar/protocol/wire.py. */
const REVISION = 1
const OUTDATED = 'the daemon is older than this bridge; upgrade it, or restart it if you have'

/**
 * @typedef {object} Listener
 * @property {(message: any) => void} status
 * @property {(message: any) => void} reply
 * @property {(cause: string, final: boolean) => void} down No daemon can be used. `final`: waiting will not help.
 */

export class Connection {
  /** @type {MqttClient | undefined} */
  #client
  /** @type {import('node:net').Socket | undefined} */
  #socket
  #topics = { events: '', query: '' }
  #closed = false
  #outdated = false
  /** @type {NodeJS.Timeout | undefined} */
  #waiting
  /** Counts through the login's addresses. */
  #attempt = 0
  #addresses = 1
  /** Why each address has failed, since the last that worked. @type {{cause: string, final: boolean}[]} */
  #failures = []

  /**
   * @param {() => import('../files.js').Login} login
   * @param {string} instance
   * @param {Listener} listener
   */
  constructor(login, instance, listener) {
    this.login = login
    this.instance = instance
    this.listener = listener
  }

  open() {
    this.#waiting = undefined
    if (this.#closed) return
    try {
      this.#connect(this.login())
    } catch (error) {
      this.#socket?.destroy()
      this.#retry(/** @type {Error} */ (error).message, true)
    }
  }

  /** Cuts the wait between two attempts short. False if there is no connection to hope for, or one exists. */
  retryNow() {
    if (this.#waiting) {
      clearTimeout(this.#waiting)
      this.open()
    }
    return !this.#waiting && !this.#client?.connected
  }

  /**
   * Sends a message. False if it was dropped: nothing piles up behind a broker that has stopped reading.
   * @param {'events' | 'query'} topic
   * @param {string} payload
   */
  publish(topic, payload) {
    if (this.#outdated && topic === 'events') return false
    if (!this.#client?.connected || (this.#socket?.writableLength ?? 0) > MAX_UNSENT_BYTES) return false
    this.#client.publish(this.#topics[topic], payload)
    return true
  }

  /** Asks for the status. During a flood the daemon serves only the bridges that it knows, such as by a ping. */
  ping() {
    this.publish('query', '{"id":0,"query":"ping"}')
  }

  async close() {
    this.#closed = true
    if (this.#socket && this.publish('events', GONE)) {
      await new Promise((resolve) => {
        setTimeout(resolve, 100)
        this.#client?.end(false, resolve)
      })
    }
    this.drop()
  }

  /** Closes at once, and leaves the will to the broker. */
  drop() {
    this.#closed = true
    this.#socket?.destroy()
  }

  /** @param {import('../files.js').Login} login */
  #connect(login) {
    const { username, password, prefix } = login
    const urls = login.url.split(',')
    const url = urls[this.#attempt % urls.length].trim()
    const topic = (/** @type {string} */ kind) => `${prefix}/v1/${kind}/${username}/${this.instance}`
    const status = `${prefix}/v1/status`
    this.#addresses = urls.length
    this.#topics = { events: topic('events'), query: topic('query') }
    const socket = dial(new URL(url), login)
    this.#socket = socket
    const client = new MqttClient(() => socket, {
      // Whoever connects under a client's id throws that client off, so ids cannot be guessed.
      clientId: `bridge-${randomBytes(8).toString('hex')}`,
      username,
      password,
      will: { topic: this.#topics.events, payload: Buffer.from(GONE), qos: 0, retain: false },
      keepalive: 15,
      connectTimeout: CONNECT_MS,
      reconnectPeriod: 0,
      queueQoSZero: false,
      writeCache: false,
      log: () => {},
    })
    this.#client = client

    let cause = ''
    let refused = false
    const fail = (/** @type {Error & {code?: unknown}} */ error) => {
      refused ||= NOT_AUTHORISED.includes(Number(error.code))
      cause ||= refused
        ? `the broker at ${url} refused the login ${username}; run \`sidecar install\` again`
        : explain(url, socket, error)
      socket.destroy()
    }
    socket.on('error', fail)
    client.on('error', fail)
    socket.once('close', () => {
      client.end(true)
      this.#retry(cause || `the broker at ${url} closed the connection`, refused)
    })
    client.on('connect', () => {
      client.subscribe([topic('reply'), status], (error) => (error ? fail(error) : this.ping()))
    })
    let daemon = ''
    client.on('message', (from, payload) => {
      if (this.#closed) return
      this.#failures.length = 0
      try {
        const message = JSON.parse(payload.toString())
        if (from !== status && message.id !== 0) return this.#outdated || this.listener.reply(message)
        // A cluster's retained status may be missing or stale, and the answer to a ping makes up for it.
        const heard = from === status ? message : message.result.status
        if (from !== status && heard.daemon === daemon) return
        daemon = heard.daemon
        this.#outdated = heard.up && !(heard.revision >= REVISION)
        if (this.#outdated) this.listener.down(OUTDATED, true)
        else this.listener.status(heard)
      } catch {
        // A malformed message is no answer, and the deadline reports that.
      }
    })
  }

  /**
   * @param {string} cause
   * @param {boolean} final
   */
  #retry(cause, final) {
    if (this.#closed) return
    this.#attempt += 1
    if (this.#failures.push({ cause, final }) < this.#addresses) return this.open()
    // A node that refuses says more than one that is away.
    const failures = this.#failures.splice(0)
    const worst = failures.find((failure) => failure.final) ?? failures[0]
    this.listener.down(worst.cause, worst.final)
    this.#waiting = setTimeout(() => this.open(), RETRY_MS * (worst.final ? 4 : 1 + Math.random())).unref()
  }
}
