import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Checkpoints } from '../../sidecar/host/clients/js/checkpoints.js'

test('while the recorder is busy, a call that only reads goes on and one that writes waits', async () => {
  let release
  const busy = new Promise((resolve) => (release = resolve))
  const ops = []
  const checkpoints = new Checkpoints({
    settings: () => ({ checkpoints: { enabled: true }, tools: { bash: { text: ['command'], writer: {} } } }),
    identity: () => ({}),
    record: async ({ op, text }) => {
      if (op === 'classify') return { only_reads: text.command === 'ls' }
      if (op === 'prompt') await busy
      ops.push(op)
      return { saved: op === 'before' }
    },
  })
  checkpoints.hear('person')

  const writing = checkpoints.before({ call: '1', tool: 'bash', input: { command: 'make' } })
  assert.equal(await checkpoints.before({ call: '2', tool: 'read', input: {} }), undefined)
  assert.equal(await checkpoints.before({ call: '3', tool: 'bash', input: { command: 'ls' } }), undefined)
  release()

  assert.ok(await writing)
  assert.deepEqual(ops, ['prompt', 'before'])
})
