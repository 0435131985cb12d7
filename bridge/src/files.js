// The bridge's files: the login and settings that `sidecar install` puts beside it, and what it writes itself.
import { appendFileSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

const MAX_PROJECTS = 256

/** @typedef {{url: string, username: string, password?: string, prefix: string} & Trust} Login `url` may list several. */
/** @typedef {{ca?: string, ca_paths?: string[]}} Trust */
/** @typedef {import('./wire.js').Settings} Settings */

export class Files {
  #jobReport = process.env.SIDECAR_JOB_REPORT
  #reported = ''

  /** @param {string} folder `SIDECAR_BRIDGE_HOME` takes its place. */
  constructor(folder) {
    this.folder = process.env.SIDECAR_BRIDGE_HOME || folder
    this.spool = join(this.folder, 'spool')
  }

  /** The broker's login. It is read for each connection, so a running dsh picks up a new install. @returns {Login} */
  login() {
    const login = this.#read('bridge.json')
    if (login.url) return login
    throw new Error(`${join(this.folder, 'bridge.json')} is missing or damaged; run \`sidecar install\``)
  }

  /** This host's key for digests, or nothing if its file cannot be read. */
  digestKey() {
    try {
      return readFileSync(join(this.folder, 'digest-key'), 'utf8')
    } catch {
      return ''
    }
  }

  /** The gateway's socket, which serves a person's commands. @returns {string | undefined} */
  gatewaySocket() {
    return this.#read('gateway.json').socket
  }

  /** The command that starts the checkpoint recorder. @returns {string[]} */
  recorder() {
    return this.#read('recorder.json').command ?? []
  }

  /** The settings to go by until a daemon is heard. @returns {Partial<Settings>} */
  settings() {
    return this.#read('settings.json')
  }

  /** Keeps the daemon's latest settings for the next cold start. @param {Settings} settings */
  save(settings) {
    this.#write('settings.json', settings)
  }

  /** The settings that differ, by project. @returns {Record<string, Partial<Settings>>} */
  projects() {
    return this.#read('projects.json')
  }

  /**
   * Saves one project's settings, and keeps the rest of the file, which other processes write too.
   * @param {string} project
   * @param {Partial<Settings>} [differing]
   */
  saveProject(project, differing) {
    const kept = Object.entries(this.projects()).filter(([name]) => name !== project)
    if (differing) kept.push([project, differing])
    this.#write('projects.json', Object.fromEntries(kept.slice(-MAX_PROJECTS)))
  }

  /** Adds a line to the file from which `sidecar exec` learns whether its job was guarded. @param {string} line */
  tellJob(line) {
    if (!this.#jobReport || line === this.#reported) return
    this.#reported = line
    try {
      appendFileSync(this.#jobReport, `${line.replace(/\s+/g, ' ')}\n`, { mode: 0o600 })
    } catch {
      // The same has been said on stderr.
    }
  }

  /** Reads JSON. A damaged file reads as empty, since a parser's error could quote the password. @param {string} name */
  #read(name) {
    try {
      return JSON.parse(readFileSync(join(this.folder, name), 'utf8').replace(/^\uFEFF/, '')) ?? {}
    } catch {
      return {}
    }
  }

  /**
   * @param {string} name
   * @param {object} value
   */
  #write(name, value) {
    const json = JSON.stringify(value)
    if (json === JSON.stringify(this.#read(name))) return
    const file = join(this.folder, name)
    const draft = `${file}.${process.pid}`
    try {
      try {
        writeFileSync(draft, json, { mode: 0o600 })
        renameSync(draft, file)
      } finally {
        rmSync(draft, { force: true })
      }
    } catch {
      // In a home that is read-only or full, the last copy stays.
    }
  }
}
