// One MQTT connection, made again whenever it breaks. The only module that knows the `mqtt` package.
import { randomBytes } from 'node:crypto'
import net from 'node:net'
import tls from 'node:tls'
import { MqttClient } from 'mqtt'

const RETRY_MS = 250
const NOT_AUTHORISED = [4, 5]
const MAX_UNSENT_BYTES = 1 << 20
const GONE = '{"gone":true}'

/**
 * @typedef {object} Listener
 * @property {(message: any) => void} status
 * @property {(message: any) => void} reply
 * @property {(cause: string, final: boolean) => void} down `final`: waiting will not help.
 */

export class Connection {
  #instance = randomBytes(9).toString('hex')
  /** @type {MqttClient | undefined} */
  #client
  /** @type {net.Socket | undefined} */
  #socket
  #topics = { events: '', query: '' }
  #closed = false
  /** @type {NodeJS.Timeout | undefined} */
  #waiting

  /**
   * @param {() => import('../files.js').Login} login
   * @param {Listener} listener
   */
  constructor(login, listener) {
    this.login = login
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
    if (!this.#client?.connected || (this.#socket?.writableLength ?? 0) > MAX_UNSENT_BYTES) return false
    this.#client.publish(this.#topics[topic], payload)
    return true
  }

  async close() {
    this.#closed = true
    const socket = this.#socket
    if (socket && this.publish('events', GONE)) {
      await new Promise((resolve) => {
        setTimeout(resolve, 100)
        this.#client?.end(false, resolve)
      })
    }
    socket?.destroy()
  }

  /** @param {import('../files.js').Login} login */
  #connect({ url, username, password, ca, prefix }) {
    const topic = (/** @type {string} */ kind) => `${prefix}/v1/${kind}/${username}/${this.#instance}`
    const status = `${prefix}/v1/status`
    this.#topics = { events: topic('events'), query: topic('query') }
    const socket = dial(new URL(url), ca)
    this.#socket = socket
    const client = new MqttClient(() => socket, {
      // Whoever connects under a client's id throws that client off, so ids cannot be guessed.
      clientId: `bridge-${randomBytes(8).toString('hex')}`,
      username,
      password,
      will: { topic: this.#topics.events, payload: Buffer.from(GONE), qos: 0, retain: false },
      keepalive: 15,
      connectTimeout: 5000,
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
        : `no connection to the broker at ${url} (${error.message || error.code})`
      socket.destroy()
    }
    socket.on('error', fail)
    client.on('error', fail)
    socket.once('close', () => {
      client.end(true)
      this.#retry(cause || `the broker at ${url} closed the connection`, refused)
    })
    client.on('connect', () => client.subscribe([topic('reply'), status], (error) => error && fail(error)))
    client.on('message', (from, payload) => {
      try {
        this.listener[from === status ? 'status' : 'reply'](JSON.parse(payload.toString()))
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
    this.listener.down(cause, final)
    this.#waiting = setTimeout(() => this.open(), RETRY_MS * (final ? 4 : 1 + Math.random())).unref()
  }
}

/**
 * @param {URL} url
 * @param {string} [ca]
 */
function dial(url, ca) {
  const host = url.hostname.replace(/^\[|\]$/g, '')
  const socket =
    url.protocol === 'mqtts:'
      ? tls.connect({
          host,
          port: Number(url.port || 8883),
          ca: ca || undefined,
          servername: net.isIP(host) ? '' : host,
        })
      : net.connect({ host, port: Number(url.port || 1883) })
  // Without this, Nagle's algorithm adds 44 ms to each call.
  return socket.setNoDelay(true).unref()
}
