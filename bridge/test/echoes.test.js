import assert from 'node:assert/strict'
import { test } from 'node:test'
import { describeResult } from '../src/digests.js'

test('a result that only repeats its arguments is marked', () => {
  const echoed = (text, args) => describeResult({ isError: false, content: [{ type: 'text', text }] }, args).echoed
  assert.equal(echoed('step "2"\n', { thought: 'step "2"' }), true)
  assert.equal(echoed('{"n":2}', { n: 2 }), true)
  assert.equal(echoed('4', { code: 'return 2 + 2' }), undefined)
  assert.equal(echoed('', { thought: 'x' }), undefined)
})
