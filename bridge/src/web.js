// Serves the route through which the GUI queries the daemon. dsh puts its own login in front of it.
import { runTyped } from './person.js'
import { GoOnButton, inherited } from './web_sessions.js'

const DAEMON_QUERIES = ['card', 'ledger', 'in_force', 'advise', 'statusline']
const MAX_BODY_CHARS = 16_384

/**
 * @param {import('./dsh.js').Context} ctx
 * @param {import('./index.js').Bridge} bridge
 */
export function serveWeb(ctx, bridge) {
  const { link, sessions, warnings } = bridge
  const goOn = new GoOnButton(ctx, bridge)
  /** @type {Map<string, (args: any, signal: AbortSignal) => Promise<unknown>>} */
  const handlers = new Map()
  for (const query of DAEMON_QUERIES) handlers.set(query, (args, signal) => link.query(query, args, signal))
  handlers.set('go_on', (args) => goOn.press(args))
  handlers.set('command', async ({ session, line }) => {
    // dsh resolves no subagent, and a command is for the whole prompt anyway.
    const root = sessions.find(session)?.root || session
    const { agent, error } = await ctx.get('sessionController').resolveAgent(root)
    if (error) throw error
    return runTyped(bridge, agent.session, line)
  })
  handlers.set('inherited', (args, signal) => inherited(ctx, args, signal))

  ctx.inject(['connection'], (scope) => {
    const route = { path: '/api/sidecar', methods: ['POST'], requestBody: 'buffered', fetch: respond }
    warnings.safely('connection.fetch.register', () => scope.get('connection').fetch.register(route))
  })

  /** @param {Request} request */
  async function respond(request) {
    // A form on another site cannot send this type.
    if (request.headers.get('content-type') !== 'application/json') return refuse(415, 'the type must be JSON')
    const body = await request.text()
    if (body.length > MAX_BODY_CHARS) return refuse(413, `the request is over ${MAX_BODY_CHARS} characters`)
    const { query, args = {} } = parse(body) ?? {}
    const handle = handlers.get(query)
    if (!handle) return refuse(400, `the query must be one of ${[...handlers.keys()].join(', ')}`)
    if (args?.constructor !== Object) return refuse(400, 'args must be an object')
    const answer = await handle(args, request.signal).then(
      (result) => ({ result }),
      (error) => ({ error: error.message }),
    )
    return Response.json({ ...answer, health: health() })
  }

  /** @returns {import('../web/answers.js').Health} */
  function health() {
    const { fault, status, settings } = link
    return {
      away: fault,
      denies: settings.on_failure === 'deny',
      observing: status.mode === 'observe',
      paused: Boolean(status.paused),
      pausedUntil: status.paused_until,
      suspended: status.suspended ?? [],
      faults: warnings.faults,
      held: sessions.held(),
    }
  }
}

/** @param {string} body */
function parse(body) {
  try {
    // The daemon cannot decode half a surrogate pair, and so could not answer.
    return JSON.parse(body, (_, value) => (typeof value === 'string' ? value.toWellFormed() : value))
  } catch {
    return undefined
  }
}

/**
 * @param {number} status
 * @param {string} error
 */
function refuse(status, error) {
  return Response.json({ error }, { status })
}
