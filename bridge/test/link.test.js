import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { DEADLINE_MS, pass, Stage, watch } from './stage.js'

const DENY = { command: 'deny', text: 'no', decisions: [7] }

test('only the reply to an open question is obeyed', async (t) => {
  const stage = new Stage(t)
  const call = watch(stage.agent.call('read', {}))
  await pass(t)
  const { seq, events } = stage.frames[0]
  const question = events.at(-1).id
  stage.bus.reply({ seq: seq + 1, commands: [{ question, ...DENY }] })
  await pass(t)
  assert.ok(!call.done)

  stage.bus.reply({
    seq,
    commands: [
      { question, command: 'allow' },
      { question: question + 1, ...DENY },
    ],
  })
  await pass(t)
  assert.equal(call.result.denial, undefined)
  assert.deepEqual(stage.harness.printed, [])
})

test('a silent daemon costs one deadline, and its late denial is reported as late', async (t) => {
  const stage = new Stage(t)
  const first = watch(stage.agent.call('read', {}))
  await pass(t, DEADLINE_MS - 1)
  assert.ok(!first.done)
  await pass(t, 1)
  assert.ok(first.done)
  for (let n = 0; n < 5; n++) assert.equal((await stage.agent.call('read', {})).denial, undefined)
  await pass(t, DEADLINE_MS)
  const { seq, events } = stage.frames.at(-1)
  assert.equal(events.at(-1).expired, true)

  stage.bus.reply({ seq, commands: [{ question: events.at(-1).id, ...DENY }] })
  await stage.serve()
  assert.equal(stage.reported('applied')[0].status, 'late')
  assert.equal(stage.reported('tool_done').filter((done) => done.unchecked).length, 6)
  assert.equal(stage.reported('gap').length, 1)
  assert.match(stage.harness.printed.join('\n'), /^.*within 1000 ms.*\n.*answers again\.$/)

  const guarded = watch(stage.agent.call('read', {}))
  await stage.serve(() => DENY)
  assert.equal(guarded.result.denial, 'no')
})

test('a cancel ends the wait, and is no outage', async (t) => {
  const stage = new Stage(t)
  const call = stage.agent.call('read', {})
  stage.agent.cancel()
  await call
  await pass(t, 2 * DEADLINE_MS)
  assert.deepEqual(stage.harness.printed, [])
})

test('a denial that crosses a cancel is reported as cancelled, not as late', async (t) => {
  const stage = new Stage(t)
  watch(stage.agent.call('read', {}))
  await pass(t)
  stage.agent.cancel()
  await pass(t)
  await stage.serve(() => DENY)
  assert.deepEqual(
    stage.reported('applied').map(({ status }) => status),
    ['cancelled'],
  )
})

for (const [cause, happen] of Object.entries({
  'the daemon is not running': (bus) => bus.status({ up: false }),
  'the broker hung up': (bus) => bus.down('the broker hung up', false),
  'the disk is full': (bus) => bus.reply({ seq: 1, error: 'the disk is full' }),
})) {
  test(`on_failure applies at once when ${cause}, and spares exempt tools`, async (t) => {
    const stage = new Stage(t, { on_failure: 'deny', exempt: ['todo_write'] })
    const call = stage.agent.call('write', {})
    await pass(t)
    happen(stage.bus)

    assert.match((await call).denial, new RegExp(cause))
    assert.equal((await stage.agent.call('todo_write', {})).denial, undefined)
    assert.equal(stage.harness.printed.length, 1)
  })
}

test('at start-up a daemon that appears within one deadline misses nothing', async (t) => {
  const stage = new Stage(t, {}, { up: false })
  stage.bus.down('no connection', false)
  const step = watch(stage.agent.step())
  await pass(t, DEADLINE_MS / 4)
  assert.ok(!step.done)

  stage.bus.status({ up: true })
  await stage.serve()
  assert.ok(step.done)
  assert.deepEqual(stage.harness.printed, [])
})

test('at start-up a refused login is not waited for', async (t) => {
  const stage = new Stage(t, {}, { up: false })
  stage.bus.down('wrong password', true)
  await stage.agent.step()
  assert.match(stage.agent.notices[0], /not guarding: wrong password/)
})

test('a refused frame is not sent again, and leaves a gap and a warning', async (t) => {
  const stage = new Stage(t)
  await stage.serve()
  const call = stage.agent.call('read', {})
  await pass(t)
  stage.bus.reply({ seq: 2, refused: 'too deep' })
  await call
  await stage.serve()
  await pass(t, 5 * DEADLINE_MS)

  assert.equal(stage.frames.filter(({ seq }) => seq === 2).length, 1)
  assert.equal(stage.reported('gap')[0].lost, 1)
  assert.match(stage.harness.printed[0], /lost events: the daemon refused them: too deep/)
})

test('a command past the frame limit is left to on_failure at once, and travels without its text', async (t) => {
  const stage = new Stage(t, { on_failure: 'deny' })
  const { denial } = await stage.agent.call('bash', { command: '中'.repeat(1_400_000) })
  await stage.serve()

  assert.match(denial, /more than 4 MiB/)
  assert.deepEqual(stage.reported('tool_call')[0].text, {})
})

test('a long outage overflows the buffer, and the lost events are counted', async (t) => {
  const stage = new Stage(t)
  stage.bus.status({ up: false })
  for (let n = 0; n < 9000; n++) await stage.agent.call('read', {})
  await stage.agent.end()
  stage.bus.status({ up: true })
  await stage.serve()

  const lost = stage.reported('gap').reduce((sum, gap) => sum + (gap.lost ?? 0), 0)
  assert.ok(lost > 0)
  assert.equal(stage.reported('tool_call').length + stage.reported('tool_done').length + lost, 18_000)
  assert.equal(stage.events.at(-1).type, 'turn_end')
})

test("the daemon's settings are kept for the next cold start, but not those of a wrong type", (t) => {
  const stage = new Stage(t)
  stage.bus.status({ up: true, settings: { on_failure: 'deny', exempt: null, deadline_ms: 'soon' } })

  const { on_failure, exempt, deadline_ms } = JSON.parse(readFileSync(join(stage.folder, 'settings.json')))
  assert.deepEqual([on_failure, exempt, deadline_ms], ['deny', [], DEADLINE_MS])
})

test('on exit the bridge waits for its last frame, but not for long', async (t) => {
  const stage = new Stage(t)
  const closing = watch(stage.harness.close())
  await pass(t, 650)
  assert.ok(!closing.done)
  await pass(t, 50)
  assert.ok(closing.done)
})
