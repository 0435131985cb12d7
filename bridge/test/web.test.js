import assert from 'node:assert/strict'
import { test } from 'node:test'
import { GoOnButton } from '../src/web_sessions.js'
import { translateWith } from '../web/language.js'
import { en } from '../web/locales/en.js'
import { refreshPages } from '../web/pages.js'
import { refusalToLift } from '../web/refusals.js'
import { wordsFor } from '../web/wording.js'

translateWith((key, values) => en[key].replace(/{(\w+)}/g, (_, name) => values[name]))

/** The button, on a dsh that resolves only the session `root`, and a daemon that answers with `heldBy`. */
function button() {
  const seen = { grants: [], followups: 0, heldBy: [] }
  const agent = { followup: () => seen.followups++ }
  const resolveAgent = async (id) => (id === 'root' ? { agent } : { error: new Error('a subagent') })
  async function query(_, { session, repeated }) {
    if (!repeated) seen.grants.push(session)
    return { held_by: seen.heldBy, running: true }
  }
  const goOn = new GoOnButton({ get: () => ({ resolveAgent }) }, { link: { query }, sessions: { find() {} } })
  return { seen, press: (args) => goOn.press({ session: 'root', decision: 1, ...args }) }
}

test('presses for one decision make one grant and one turn, also while a subagent runs', async () => {
  const { seen, press } = button()
  await Promise.all([press(), press()])
  assert.deepEqual([seen.grants, seen.followups], [['root'], 1])
  await press({ decision: 2 })
  assert.deepEqual([seen.grants.length, seen.followups], [2, 2])
})

test('a press after a shared cap was raised goes on with the first grant', async () => {
  const { seen, press } = button()
  seen.heldBy = ['max_usd_per_day']
  assert.deepEqual([await press(), seen.followups], [{ heldBy: ['max_usd_per_day'] }, 0])
  seen.heldBy = []
  await press()
  assert.deepEqual([seen.grants, seen.followups], [['root'], 1])
})

test('a held subagent is granted more, and no turn is begun', async () => {
  const { seen, press } = button()
  await press({ session: 'helper', held: true })
  assert.deepEqual([seen.grants, seen.followups], [['helper'], 0])
})

test('the button answers the latest refusal that a grant lifts', () => {
  const decisions = [
    { id: 1, command: 'deny', policy: 'budget', figures: {} },
    { id: 2, command: 'stop', policy: 'quota', figures: {} },
    { id: 3, command: 'stop', policy: 'spend', figures: { model: 'unpriced' } },
    { id: 4, command: 'deny', policy: 'loop', figures: {} },
  ]
  assert.equal(refusalToLift({ prompt: { refusals: { decisions } } }).id, 2)
  assert.equal(refusalToLift({ prompt: null }), undefined)
})

const NOW = { reached: [], waits: [], overridden: [] }
const atCap = (cap, command = 'stop', more = {}) => ({
  id: 7,
  policy: 'spend',
  command,
  figures: { cap, spent_usd: '1.5', limit_usd: '1', ...more },
})

test('the remedy for a stop at a cap works now, or there is none', () => {
  const cap = 'max_usd_per_day'
  const reached = [{ cap, spentUsd: 21, limitUsd: 20 }]
  const remedy = (now, key = cap) => wordsFor(atCap(key), { ...NOW, ...now }).outcome
  assert.equal(remedy({}), undefined)
  assert.match(remedy({ reached }), /config set spend.max_usd_per_day 40`/)
  assert.match(remedy({ reached, inJob: true, overridden: [`spend.${cap}`] }), /exec --set spend.max_usd_per_day=40`/)
  assert.match(remedy({}, 'max_usd_per_job'), /`sidecar exec --max-usd 2`/)
})

test('a hold says how to go on only while it lasts', () => {
  const hold = atCap('max_usd_per_prompt', 'hold')
  assert.match(wordsFor(hold, { ...NOW, waits: [hold] }).outcome, /Held work goes on/)
  assert.equal(wordsFor(hold, NOW).outcome, '')
})

test('a stop tells of the grant before it, and a grant of the prompt that it is for', () => {
  assert.match(wordsFor(atCap('max_usd_per_day', 'stop', { granted_usd: '0.5' })).finding, /allowed \$0.50 past/)
  const grant = { policy: 'person', command: 'grant', figures: { files: 2, next_prompt: true } }
  assert.equal(wordsFor(grant).finding, 'The next prompt was allowed more: 2 files.')
})

test('a change on any older page shows within a round of polls, at two reads a poll', async () => {
  const turns = [9, 8, 7, 6, 5, 3, 2, 1]
  let reads = 0
  async function read(before = 10) {
    reads++
    const days = turns.filter((turn) => turn < before)
    return { days: days.slice(0, 2), before: days.length > 2 ? days[1] : null }
  }
  let pages = await refreshPages(read, [], 4, 0)
  reads = 0
  pages = await refreshPages(read, pages, 4, 1)
  assert.equal(reads, 2)
  turns.splice(2, 1, 7.5)
  for (const round of [0, 1, 2]) pages = await refreshPages(read, pages, 4, round)
  assert.deepEqual(
    pages.flatMap((page) => page.days),
    turns,
  )
})
