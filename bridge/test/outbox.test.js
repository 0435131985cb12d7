import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Outbox } from '../src/bus/outbox.js'
import { Spool } from '../src/bus/spool.js'
import { DEADLINE_MS, pass } from './stage.js'

function start(t, window = 1) {
  t.mock.timers.enable({ apis: ['setTimeout'] })
  const frames = []
  const publish = (payload) => {
    const { sent, oldest, ...frame } = JSON.parse(payload)
    return frames.push(frame)
  }
  const outbox = Object.assign(new Outbox(publish, () => DEADLINE_MS, new Spool('')), { window })
  const push = (event, more) => outbox.push({ json: JSON.stringify(event), ...more })
  const reply = (seq, fields) => outbox.receive(outbox.inFlight(seq), { seq, ...fields })
  const ask = (event, lane) => {
    push(event, { id: 1, lane, settle: () => {} })
    outbox.flush()
  }
  return { outbox, frames, push, reply, ask }
}

test('with no window, events share a frame, and the next frame waits for its acknowledgement', async (t) => {
  const { frames, push, reply } = start(t)
  push({ n: 1 })
  push({ n: 2 })
  await pass(t, 5)
  push({ n: 3 })
  await pass(t, 5)
  assert.deepEqual(frames, [{ seq: 1, events: [{ n: 1 }, { n: 2 }] }])

  reply(1)
  await pass(t)
  assert.deepEqual(frames[1], { seq: 2, events: [{ n: 3 }] })
})

test("a question waits neither for an acknowledgement nor for another session's backlog", async (t) => {
  const { frames, push, ask } = start(t, 32)
  for (let n = 0; n < 10_000; n++) push({ n }, { lane: 'busy' })
  await pass(t, 5)
  const before = frames.length
  push({ n: 'own' }, { lane: 'idle' })
  ask({ n: 'question' }, 'idle')
  assert.deepEqual(frames.slice(before), [{ seq: before + 1, events: [{ n: 'own' }, { n: 'question' }] }])
})

test('frames that came early follow the lost one again, at once and in order', async (t) => {
  const { frames, reply, ask } = start(t, 32)
  for (const n of [1, 2, 3]) ask({ n })
  reply(2, { early: true })
  reply(3, { early: true })
  reply(1)
  assert.deepEqual(
    frames.map(({ seq }) => seq),
    [1, 2, 3, 1, 2, 3],
  )
})

test('the events behind a withdrawn frame go back behind its own', async (t) => {
  const { frames, reply, ask } = start(t, 32)
  for (const n of [1, 2]) ask({ n })
  reply(1, { withdrawn: true })
  ask({ n: 3 })
  await pass(t, DEADLINE_MS / 4)
  assert.deepEqual(frames.slice(2), [{ seq: 2, withdrawn: true }])

  reply(2, { withdrawn: true })
  assert.deepEqual(frames.at(-1), { seq: 3, events: [{ n: 1 }, { n: 2 }, { n: 3 }] })
})

test('a frame is sent again twice within the deadline, then every second, until it is acknowledged', async (t) => {
  const { frames, push, reply } = start(t)
  push({ n: 1 })
  await pass(t, 5)
  await pass(t, DEADLINE_MS - 1)
  assert.equal(frames.length, 3)
  await pass(t, 10_000)
  assert.deepEqual(frames, Array(13).fill({ seq: 1, events: [{ n: 1 }] }))

  reply(1)
  await pass(t, 10_000)
  assert.equal(frames.length, 13)
})

test('a backlog leaves in order, in frames of bounded size', async (t) => {
  const { outbox, frames, push, reply } = start(t, 32)
  const events = Array.from({ length: 2000 }, (_, n) => ({ n, text: 'x'.repeat(n < 1000 ? 1 : n) }))
  for (const event of events) push(event)
  for (await pass(t, 5); !outbox.empty; await pass(t)) reply(outbox.backlog.frames[0].seq)

  assert.deepEqual(
    frames.flatMap((frame) => frame.events),
    events,
  )
  assert.ok(frames.every((frame) => frame.events.length <= 512 && JSON.stringify(frame).length < 65_536))
})

test('a long frame that gets no reply is withdrawn, and the second time split', async (t) => {
  const { frames, push, reply } = start(t)
  for (let n = 0; n < 4; n++) push({ text: 'x'.repeat(1000) })
  await pass(t, 2 * DEADLINE_MS)
  assert.deepEqual(frames.at(-1), { seq: 1, withdrawn: true })

  reply(1, { withdrawn: true })
  assert.deepEqual([frames.at(-1).seq, frames.at(-1).events.length], [2, 4])
  await pass(t, 2 * DEADLINE_MS)
  reply(2, { withdrawn: true })
  assert.deepEqual([frames.at(-1).seq, frames.at(-1).events.length], [3, 2])
})

test('the buffer is bounded in size, and keeps room for essential events', (t) => {
  const { outbox, push } = start(t)
  let mebibytes = 0
  for (; outbox.hasRoom(false); mebibytes++) push('x'.repeat(1 << 20))
  assert.equal(mebibytes, 12)
  for (; outbox.hasRoom(true); mebibytes++) push('x'.repeat(1 << 20))
  assert.equal(mebibytes, 16)
})
