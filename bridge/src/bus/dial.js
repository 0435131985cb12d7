// Opens the socket to one broker. It trusts the same certificates as the daemon and `sidecar doctor`.
import { readdirSync, readFileSync, statSync } from 'node:fs'
import net from 'node:net'
import { join } from 'node:path'
import tls from 'node:tls'

/** How long certificates are cached. Reading them is slow, and a broker that is away is dialled often. */
const TRUST_MS = 60_000
/** OpenSSL finds a certificate in a folder by such a name. */
const HASHED = /^[0-9a-f]{8}\.\d+$/
const UNKNOWN_CA = 'Give its CA as [broker] ca_file, or to `sidecar install --ca-file`'
const WRONG_TIME = "Check this host's clock, or renew the certificate"
/** @type {Record<string, string>} */
const REMEDIES = {
  CERT_HAS_EXPIRED: WRONG_TIME,
  CERT_NOT_YET_VALID: WRONG_TIME,
  ERR_TLS_CERT_ALTNAME_INVALID: 'Use a name that the certificate has, or have it issued for this one',
}

/** @typedef {import('../files.js').Login} Login */

/** @type {{key: string, until: number, context: tls.SecureContext} | undefined} */
let trusted

/**
 * @param {URL} url
 * @param {Login} login
 */
export function dial(url, login) {
  const host = url.hostname.replace(/^\[|\]$/g, '')
  const socket =
    url.protocol === 'mqtts:'
      ? tls.connect({
          host,
          port: Number(url.port || 8883),
          secureContext: trust(login),
          servername: net.isIP(host) ? '' : host,
        })
      : net.connect({ host, port: Number(url.port || 1883) })
  // Without this, Nagle's algorithm adds 44 ms to each call.
  return socket.setNoDelay(true).unref()
}

/**
 * Why the connection failed, in words for a person.
 * @param {string} url
 * @param {net.Socket} socket
 * @param {Error & {code?: unknown}} error
 */
export function explain(url, socket, error) {
  if (!(socket instanceof tls.TLSSocket && socket.authorizationError)) {
    return `no connection to the broker at ${url} (${error.message || error.code})`
  }
  // After a semicolon, Node suggests a flag of its own.
  const [reason] = error.message.split(';')
  return `the certificate of the broker at ${url} is not trusted: ${reason}. ${REMEDIES[`${error.code}`] ?? UNKNOWN_CA}`
}

/** Makes a TLS context with the login's CA or the system's. Node would use its bundled roots. @param {Login} login */
function trust({ ca, ca_paths }) {
  const key = JSON.stringify([ca, ca_paths])
  if (trusted?.key !== key || trusted.until < performance.now()) {
    const context = tls.createSecureContext({ ca: ca || ca_paths?.flatMap(certificatesAt) })
    trusted = { key, context, until: performance.now() + TRUST_MS }
  }
  return trusted.context
}

/**
 * @param {string} path
 * @returns {string[]}
 */
function certificatesAt(path) {
  try {
    if (!statSync(path).isDirectory()) return [readFileSync(path, 'utf8')]
    return readdirSync(path).flatMap((name) => (HASHED.test(name) ? certificatesAt(join(path, name)) : []))
  } catch {
    // The handshake then says that the CA is unknown.
    return []
  }
}
