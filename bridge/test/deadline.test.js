import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import { test } from 'node:test'
import { deadline, unlessCancelled } from '../src/bus/deadline.js'
import { pass } from './stage.js'

function start(t) {
  t.mock.timers.enable({ apis: ['setTimeout'] })
  const clock = t.mock.method(performance, 'now', () => 0)
  const expire = t.mock.fn()
  return { clock: clock.mock, expired: () => expire.mock.callCount(), cancelTimer: deadline(1000, expire) }
}

test('a deadline expires once, and not early', async (t) => {
  const { expired } = start(t)
  await pass(t, 999)
  assert.equal(expired(), 0)
  await pass(t, 2000)
  assert.equal(expired(), 1)
})

test('an answer that is already in the socket beats the timer', async (t) => {
  const { expired, cancelTimer } = start(t)
  t.mock.timers.tick(1000)
  cancelTimer()
  await pass(t)
  assert.equal(expired(), 0)
})

test('after dsh has blocked the event loop, the daemon gets a quarter of the deadline more at most', async (t) => {
  const { expired, clock } = start(t)
  clock.mockImplementation(() => 60_000)
  await pass(t, 1249)
  assert.equal(expired(), 0)
  await pass(t, 1)
  assert.equal(expired(), 1)
})

test('a cancel ends a wait, undoes it and leaves no listener', async (t) => {
  const [controller, undo] = [new AbortController(), t.mock.fn()]
  const wait = unlessCancelled(controller.signal, () => undo)
  controller.abort()

  assert.equal(await wait, undefined)
  assert.equal(undo.mock.callCount(), 1)
  assert.deepEqual(getEventListeners(controller.signal, 'abort'), [])
  assert.equal(await unlessCancelled(controller.signal, assert.fail), undefined)
})
