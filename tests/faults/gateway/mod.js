// Drives the product's JavaScript client in the order in which Claude Code's mod does.
import { execFile } from 'node:child_process'
import { mkdir, readdir, readFile, rename, writeFile } from 'node:fs/promises'
import { request } from 'node:http'
import { dirname } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { describeCall } from '../../../sidecar/host/clients/js/digests.js'
import { mono, Session } from '../../../sidecar/host/clients/js/session.js'
import { Sessions } from '../../../sidecar/host/clients/js/sessions.js'

const NEVER = new AbortController().signal

function post(socketPath, path, body, timeoutMs) {
  return new Promise((resolve, reject) => {
    const options = { socketPath, path, method: 'POST', agent: false, signal: AbortSignal.timeout(timeoutMs) }
    const sent = request(options, (response) => {
      const whole = (parts) => resolve({ status: response.statusCode, text: parts.join('') })
      response.setEncoding('utf8').toArray().then(whole, reject)
    })
    sent.on('error', reject).end(body)
  })
}

function host(workspace) {
  return {
    post,
    rename,
    sleep,
    read: (path) => readFile(path, 'utf8'),
    write: (path, text) => mkdir(dirname(path), { recursive: true }).then(() => writeFile(path, text)),
    list: (path) => readdir(path, { withFileTypes: true }),
    run: ([program, ...words]) => promisify(execFile)(program, words),
    isHeadless: async () => true,
    show: async () => {},
    abort: async () => {},
    root: async () => workspace,
    job: async () => [],
  }
}

export class Mod {
  constructor({ folder, session, workspace, model }) {
    this.model = model
    this.workspace = workspace
    this.sessions = new Sessions(host(workspace), folder)
    this.session = new Session(this.sessions.gateway, session)
    this.sessions.add(this.session)
  }

  get fault() {
    return this.sessions.gateway.fault
  }

  async begin(turnId) {
    await this.sessions.ready
    await this.session.startTurn(turnId)
    this.session.report('message', { kind: 'person' })
    void this.sessions.listen()
    return false
  }

  async askStep() {
    const stop = await this.session.askStep({ model: this.model, provider: 'anthropic' }, NEVER)
    if (stop) this.session.applied(stop)
    return { stopped: Boolean(stop), answered: !this.sessions.gateway.fault }
  }

  reply(usage) {
    this.session.report('model_done', { model: this.model, provider: 'anthropic', finish: 'tool-calls', ...usage })
  }

  async askCall(id) {
    const described = describeCall(
      'Read',
      { file_path: `${this.workspace}/${id}` },
      this.sessions.gateway.settings.tools.Read,
    )
    this.call = { id, started: 0, unchecked: false }
    const denial = await this.session.askCall(this.call, { tool: 'Read', ...described }, {}, NEVER)
    return { denied: Boolean(denial), answered: !this.call.unchecked, stopped: Boolean(this.session.stop) }
  }

  async finishCall(id) {
    this.call.started = mono()
    this.session.closeCall(this.call, { outcome: 'ok', digest: describeCall('result', id).digest })
    this.session.takeNotices()
    await this.sessions.gateway.flush()
  }

  endStep() {}

  async end(stopped) {
    this.session.endTurn(stopped ? 'stopped' : 'completed')
    await this.sessions.gateway.send({ line: { session: this.session.id, turn: this.session.turn } })
  }

  exit() {
    return this.sessions.end()
  }
}
