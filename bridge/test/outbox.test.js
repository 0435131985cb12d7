import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Outbox } from '../src/bus/outbox.js'
import { DEADLINE_MS, pass } from './stage.js'

function start(t) {
  t.mock.timers.enable({ apis: ['setTimeout'] })
  const frames = []
  const outbox = new Outbox(
    (payload) => frames.push(JSON.parse(payload, (key, value) => (key === 'sent' ? undefined : value))),
    () => DEADLINE_MS,
  )
  const push = (event) => outbox.push({ json: JSON.stringify(event), expired: false })
  return { outbox, frames, push }
}

test('events share a frame, and the next frame waits for its acknowledgement', async (t) => {
  const { outbox, frames, push } = start(t)
  push({ n: 1 })
  push({ n: 2 })
  await pass(t, 5)
  push({ n: 3 })
  await pass(t, 5)
  assert.deepEqual(frames, [{ seq: 1, events: [{ n: 1 }, { n: 2 }] }])

  outbox.acknowledge()
  await pass(t)
  assert.deepEqual(frames[1], { seq: 2, events: [{ n: 3 }] })
})

test('a frame is sent again twice within the deadline, then every second, until it is acknowledged', async (t) => {
  const { outbox, frames, push } = start(t)
  push({ n: 1 })
  await pass(t, 5)
  await pass(t, DEADLINE_MS - 1)
  assert.equal(frames.length, 3)
  await pass(t, 10_000)
  assert.deepEqual(frames, Array(13).fill({ seq: 1, events: [{ n: 1 }] }))

  outbox.acknowledge()
  await pass(t, 10_000)
  assert.equal(frames.length, 13)
})

test('a backlog leaves in order, in frames of bounded size', async (t) => {
  const { outbox, frames, push } = start(t)
  const events = Array.from({ length: 2000 }, (_, n) => ({ n, text: 'x'.repeat(n < 1000 ? 1 : n) }))
  events.forEach(push)
  for (await pass(t, 5); !outbox.empty; await pass(t)) outbox.acknowledge()

  assert.deepEqual(
    frames.flatMap((frame) => frame.events),
    events,
  )
  assert.ok(frames.every((frame) => frame.events.length <= 256 && JSON.stringify(frame).length < 65_536))
})

test('a long frame that gets no reply is withdrawn and split', async (t) => {
  const { outbox, frames, push } = start(t)
  for (let n = 0; n < 4; n++) push({ text: 'x'.repeat(1000) })
  await pass(t, 2 * DEADLINE_MS)
  assert.deepEqual(frames.at(-1), { seq: 1, withdrawn: true })

  outbox.takeBack()
  outbox.acknowledge()
  await pass(t)
  assert.deepEqual([frames.at(-1).seq, frames.at(-1).events.length], [2, 2])
})

test('the buffer is bounded in size, and keeps room for vital events', (t) => {
  const { outbox, push } = start(t)
  let mebibytes = 0
  for (; outbox.hasRoom(false); mebibytes++) push('x'.repeat(1 << 20))
  assert.equal(mebibytes, 12)
  for (; outbox.hasRoom(true); mebibytes++) push('x'.repeat(1 << 20))
  assert.equal(mebibytes, 16)
})
