import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Gateway } from '../../sidecar/host/clients/js/gateway.js'

const DEADLINE_MS = 1000

/** A client whose requests the test settles itself, on a clock that only the test moves. */
function client(t) {
  const requests = []
  let now = 0
  t.mock.method(performance, 'now', () => now)
  const host = {
    post: (_socket, _path, body) => new Promise((resolve, reject) => requests.push({ body, resolve, reject })),
    read: () => Promise.reject(new Error('no such file')),
    root: async () => '/',
    show: async () => {},
  }
  const gateway = new Gateway(host, '/gateway/harness')
  /** Starts a request. Its `request` is undefined if the gateway was not asked. */
  const start = async (send = () => gateway.send({}, DEADLINE_MS)) => {
    const [before, reply] = [requests.length, send()]
    await new Promise(setImmediate)
    const request = requests[before]
    return {
      reply,
      request,
      answer: (body = { stamp: 0 }) => {
        request.resolve({ status: 200, text: JSON.stringify(body) })
        return reply
      },
      fail: (afterMs) => {
        now += afterMs
        request.reject(new Error('no answer'))
        return reply
      },
    }
  }
  return { gateway, start, pass: (ms) => (now += ms) }
}

test('after a timeout, requests fail at once for five seconds', async (t) => {
  const { start, pass } = client(t)
  await (await start()).fail(DEADLINE_MS)

  pass(4999)
  const spared = await start()
  assert.equal(spared.request, undefined)
  assert.match((await spared.reply).fault, /did not answer within 1000 ms/)

  pass(1)
  assert.equal((await (await start()).answer()).fault, undefined)
})

test('a refused connection starts no back-off', async (t) => {
  const { start } = client(t)
  assert.match((await (await start()).fail(0)).fault, /is not running/)

  assert.ok((await start()).request)
})

test('an answer to an overlapping request ends the back-off, so no event passes for delivered', async (t) => {
  const { start } = client(t)
  const [slow, overlapping] = [await start(), await start()]
  await slow.fail(DEADLINE_MS)
  await overlapping.answer()

  assert.ok((await start()).request)
})

test('an answer to the wait for orders ends the back-off', async (t) => {
  const { gateway, start } = client(t)
  await (await start()).fail(DEADLINE_MS)
  await (await start(() => gateway.orders())).answer({ orders: [] })

  assert.ok((await start()).request)
})

test('a request of an interrupted hook is no outage, and its events go with the next', async (t) => {
  const { gateway, start } = client(t)
  const show = t.mock.method(gateway.host, 'show')
  gateway.host.isInterrupted = async () => true
  gateway.report({ type: 'tool_done', session: 's' })
  await (await start()).fail(0)
  assert.deepEqual([gateway.fault, show.mock.callCount()], ['', 0])

  const next = await start()
  assert.deepEqual(
    JSON.parse(next.request.body).events.map(({ type }) => type),
    ['tool_done'],
  )
  await next.answer()
})
