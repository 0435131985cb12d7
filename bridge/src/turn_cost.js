// The model's `turn_cost` tool. The daemon checks the arguments and writes the answer.

const NAME = 'turn_cost'
const MAX_ARGUMENT_CHARS = 1000

/**
 * @param {import('./dsh.js').Context} ctx
 * @param {import('./index.js').Bridge} bridge
 */
export function offerTurnCost(ctx, { link, warnings }) {
  const tool = {
    name: NAME,
    description:
      'Where the time and tokens of recent turns went: model, tool and idle time, estimated cost, the slowest tool, ' +
      'denied calls and advice. Use it when the person asks why work is slow or what it cost.',
    parameters: {
      type: 'object',
      properties: {
        turns: { type: 'integer', description: "1 to 10: this session's latest turns, the running one included." },
        days: { type: 'integer', description: '1 to 365: totals by day, over all sessions.' },
      },
    },
    output: {
      schema: { type: 'string' },
      render: (/** @type {unknown} */ _, /** @type {string} */ text) => [{ type: 'text', text }],
    },
    execute,
  }

  /**
   * @param {unknown} args
   * @param {import('./dsh.js').Execution} exec
   */
  async function execute(args, { agent, signal }) {
    if (JSON.stringify(args ?? {}).length > MAX_ARGUMENT_CHARS) {
      throw new Error('the arguments are too long. There are two, turns and days, and each is a whole number.')
    }
    try {
      const answer = await link.query(NAME, { session: agent?.id, arguments: args }, signal)
      return /** @type {{text: string}} */ (answer).text
    } catch (error) {
      throw link.fault ? new Error(`dsh-sidecar has no figures now: ${link.fault}. Carry on without them.`) : error
    }
  }

  ctx.inject(['tools'], (scope) => {
    const tools = scope.get('tools')
    // dsh-turnkeeper has a tool of this name, and dsh refuses a second one.
    warnings.safely('tools.register', () => tools.get(NAME) ?? tools.register(tool))
  })
}
