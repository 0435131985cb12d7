// The two files that `sidecar install` puts beside the bridge.
import { readFileSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

/** @typedef {{url: string, username: string, password?: string, ca?: string, prefix: string}} Login */
/** @typedef {import('./wire.js').Settings} Settings */

export class Files {
  #saved = ''

  /** @param {string} folder */
  constructor(folder) {
    this.folder = folder
  }

  /** The broker's login. It is read for each connection, so a running dsh picks up a new install. @returns {Login} */
  login() {
    const file = join(this.folder, 'bridge.json')
    try {
      return JSON.parse(readFileSync(file, 'utf8'))
    } catch {
      // The parser's message could quote the password.
      throw new Error(`${file} is missing or damaged; run \`sidecar install\``)
    }
  }

  /** The settings to go by until a daemon is heard. @returns {Partial<Settings>} */
  settings() {
    try {
      this.#saved = readFileSync(join(this.folder, 'settings.json'), 'utf8')
      return JSON.parse(this.#saved)
    } catch {
      return {}
    }
  }

  /** Keeps the daemon's latest settings for the next cold start. @param {Settings} settings */
  save(settings) {
    const json = JSON.stringify(settings)
    if (json === this.#saved) return
    const file = join(this.folder, 'settings.json')
    try {
      writeFileSync(`${file}.${process.pid}`, json, { mode: 0o600 })
      renameSync(`${file}.${process.pid}`, file)
      this.#saved = json
    } catch {
      // In a read-only home, the copy that was installed stays.
    }
  }
}
