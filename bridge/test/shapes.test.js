import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Stage } from './stage.js'

const JUNK = [undefined, null, 5, 'text', {}, [], { agent: {} }, { agent: { session: { id: 5 } } }]
const EVENTS = ['turn/start', 'turn/end', 'user/message', 'tool/result', 'approval/asked']

test('no hook throws into dsh, whatever it is given, and the user is told', async (t) => {
  const { harness, agent, bus } = new Stage(t)
  bus.status({ up: false })
  for (const junk of JUNK) {
    for (const hook of ['tools/pre-execute', 'tools/execute', 'agent/pre-step']) {
      assert.equal(await harness.emit(hook, junk, async () => junk), junk)
    }
    for (const hook of ['tools/result', 'agent/turn-stopping', 'session/event', 'session/disposed']) {
      await harness.emit(hook, junk, junk)
    }
    const chunks = []
    for await (const chunk of harness.emit('llm/stream', junk, () => [junk])) chunks.push(chunk)
    assert.deepEqual(chunks, [junk])
    for (const type of EVENTS) agent.event(type, junk)
    await agent.call('bash', junk, junk ?? {})
  }

  agent.begin()
  await agent.step()
  await agent.end()
  assert.ok(harness.printed.some((line) => line.includes('does not understand this dsh')))
  assert.ok(agent.notices.some((line) => line.includes('does not understand this dsh')))
})

test('a tool whose path has moved to another argument is reported', async (t) => {
  const { harness, agent, bus } = new Stage(t, { tools: { write: { text: ['file_path'], required: 'file_path' } } })
  bus.status({ up: false })
  await agent.call('write', { path: 'a.txt' })

  assert.match(harness.printed.at(-1), /a call of write ran without file_path/)
})

test('a call that bypasses the hooks is reported', (t) => {
  const { harness, agent } = new Stage(t)
  agent.event('tool/result', { message: { toolCallId: 'call_1', isError: false } })

  assert.match(harness.printed[0], /a call ran that the bridge was not asked about/)
})
