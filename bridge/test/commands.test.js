import assert from 'node:assert/strict'
import { test } from 'node:test'
import { pass, Stage } from './stage.js'

const ALLOW = { command: 'allow' }
const DENY = { command: 'deny', text: 'denied', decisions: [1] }
const STOP = { command: 'stop', text: 'stopped', decisions: [2] }
const FOLLOWUP = { command: 'followup', text: 'go on', decisions: [3] }
const NOTICE = { command: 'notice', text: 'take note', decisions: [4] }
const UNKNOWN = { command: 'levitate', text: 'up', decisions: [5] }

/** Answers the question that `asking` waits on with these commands, and returns its result. */
async function answer(stage, asking, commands) {
  await pass(stage.t)
  const { seq, events } = stage.frames.at(-1)
  stage.bus.reply({ seq, commands: commands.map((command) => ({ question: events.at(-1).id, ...command })) })
  return asking
}

test('each session declares its harness and abilities', async (t) => {
  const stage = new Stage(t)
  stage.harness.agent('child', { origin: 'subagent', parentSession: 'root' }).begin()
  await stage.serve()

  const declared = {
    harness: 'dsh',
    abilities: [
      'deny',
      'notice',
      'stop',
      'followup',
      'step',
      'hold',
      'retry',
      'cancel',
      'task',
      'inspect',
      'ask',
      'command',
    ],
  }
  assert.deepEqual(
    stage.reported('session').map(({ harness, abilities }) => ({ harness, abilities })),
    [declared, declared],
  )
})

for (const [commands, denial] of [
  [[DENY, UNKNOWN], 'denied'],
  [[DENY, NOTICE], 'denied'],
  [[DENY, ALLOW], 'denied'],
  [[DENY, FOLLOWUP], 'denied'],
  [[STOP, DENY], 'stopped'],
  [[ALLOW, UNKNOWN], undefined],
]) {
  for (const order of [commands, commands.toReversed()]) {
    test(`a call answered with ${order.map(({ command }) => command)} is ${denial ?? 'run'}`, async (t) => {
      const stage = new Stage(t, { on_failure: 'deny' })
      const result = await answer(stage, stage.agent.call('write', {}), order)

      assert.equal(result.denial, denial)
      assert.deepEqual(stage.harness.printed, [])
    })
  }
}

test('a stop ends the turn though an unknown command follows it', async (t) => {
  const stage = new Stage(t)
  const reason = await answer(stage, stage.agent.step(), [STOP, UNKNOWN])
  assert.equal(reason.failure.message, 'stopped')
})

for (const [commands, sent] of [
  [[FOLLOWUP, ALLOW, UNKNOWN], 1],
  [[STOP, FOLLOWUP], 0],
]) {
  test(`a cut-off answered with ${commands.map(({ command }) => command)} gets ${sent} followups`, async (t) => {
    const stage = new Stage(t)
    const step = stage.agent.step({ finish: 'max-tokens' })
    await stage.serve()
    await step
    await answer(stage, stage.agent.end({ kind: 'max-tokens' }), commands)
    assert.equal(stage.agent.inbox.nextTurn.length, sent)
  })
}

for (const on_failure of ['allow', 'deny']) {
  test(`unknown commands alone are no answer, so on_failure = ${on_failure} applies`, async (t) => {
    const stage = new Stage(t, { on_failure })
    const { denial } = await answer(stage, stage.agent.call('write', {}), [UNKNOWN])
    await stage.serve()

    assert.equal(Boolean(denial), on_failure === 'deny')
    assert.match(stage.harness.printed[0], /could not check a call: the daemon gave no verdict that this bridge knows/)
    assert.equal(stage.reported('tool_done')[0].unchecked, true)
    assert.equal(stage.reported('gap').length, 1)
    assert.deepEqual(stage.reported('applied'), [])
  })
}
