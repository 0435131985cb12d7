import assert from 'node:assert/strict'
import { test } from 'node:test'
import { describeFault } from '../../sidecar/host/clients/js/faults.js'

test("a time in an error's body counts where no header gives one", (t) => {
  t.mock.method(Date, 'now', () => Date.parse('2027-01-01T00:00:00Z'))
  const waits = {
    'Please try again in 1m20.5s. Visit the docs': 80_500,
    'Retry after 20 seconds': 20_000,
    'try again in 250ms': 250,
    '{"retryDelay": "31s"}': 31_000,
    '{"resets_in_seconds":600}': 600_000,
    '{"resets_at":1798765200}': 3_600_000,
    'Your limit will reset at 2027-01-01T03:00:00+01:00': 7_200_000,
    'It reset at 2026-01-01T00:00:00Z': 0,
    'try again in 3 different ways': 0,
  }
  for (const [text, ms] of Object.entries(waits))
    assert.equal(describeFault('RATE_LIMIT', 429, text, 0).retry_after_ms, ms, text)
  assert.equal(describeFault('RATE_LIMIT', 429, 'try again in 5s', 9000).retry_after_ms, 9000)
})

test('a quota that renews is a limit, and an empty balance never is', () => {
  assert.equal(describeFault('QUOTA', 429, 'Usage limit reached. Try again in 2 hours', 0).code, 'RATE_LIMIT')
  assert.equal(describeFault('QUOTA', 429, 'insufficient_quota. Try again in 2 hours', 0).code, 'QUOTA')
})
