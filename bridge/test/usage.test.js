import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ModelRequest } from '../src/hooks/usage.js'

test('a reply that broke off is estimated by its bytes, so Chinese costs more than as many English letters', () => {
  const estimates = ['a', '中'].map((letter) => {
    const request = new ModelRequest({ messages: [{ content: letter.repeat(4000) }] })
    request.add({ type: 'text-delta', text: letter.repeat(400) })
    const { input, output } = request.tokens()
    return [Math.round(input / 100), output]
  })
  assert.deepEqual(estimates, [
    [10, 100],
    [30, 300],
  ])
})
