// The SDK has no cancel. With this plugin, a file named `cancel` in the workspace acts as the person's Stop button.
import { existsSync, rmSync } from 'node:fs'

export function apply(ctx) {
  ctx.on('agent/created', ({ agent }) => {
    const file = `${agent.session.header.cwd}/cancel`
    setInterval(() => {
      if (!existsSync(file)) return
      rmSync(file)
      agent.cancel({ kind: 'user' })
    }, 10).unref()
  })
}
