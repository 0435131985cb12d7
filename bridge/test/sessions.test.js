import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Session } from '../../sidecar/host/clients/js/session.js'
import { Sessions } from '../../sidecar/host/clients/js/sessions.js'

/** A root and two subagents in mid-turn, whose gateway answers with `answer(path)`. */
async function family(answer) {
  const [shown, events] = [[], []]
  const host = {
    job: async () => [],
    root: async () => '/',
    run: async () => ({ stdout: '1' }),
    read: () => Promise.reject(new Error('no such file')),
    write: async () => {},
    rename: async () => {},
    isHeadless: async () => true,
    show: async (text) => shown.push(text),
    post: async (_, path) => ({ status: 200, text: JSON.stringify(answer(path)) }),
  }
  const sessions = new Sessions(host, '/gateway/harness')
  await sessions.ready
  sessions.gateway.report = (event) => events.push(event)
  const all = [['root'], ['first', 'root'], ['second', 'first']].map((ids) => new Session(sessions.gateway, ...ids))
  for (const each of all) {
    sessions.add(each)
    await each.startTurn('turn')
  }
  events.length = 0
  return { sessions, all, shown, events }
}

test('a remedy is shown once for an agent and its subagents, and again in its next turn', async () => {
  const { all, shown } = await family(() => ({
    commands: [{ command: 'stop', text: 'Stopped.', remedy: 'Raise it.' }],
  }))
  const { signal } = new AbortController()

  for (const each of all.toReversed()) await each.ask('step', {}, signal)
  assert.deepEqual(shown, ['Raise it.'])

  await all[0].startTurn('next')
  await all[0].ask('step', {}, signal)
  assert.deepEqual(shown, ['Raise it.', 'Raise it.'])
})

test('a gateway that is back is told once of each turn that still runs', async () => {
  let polls = 0
  const { sessions, all, events } = await family(() => {
    if (++polls === 2) throw new Error('it restarts')
    if (polls === 4) for (const each of all) each.turnId = ''
    return { orders: [] }
  })
  all[2].turnId = ''

  await sessions.listen()

  assert.deepEqual(
    events.map(({ session }) => session),
    ['root', 'first'],
  )
})
