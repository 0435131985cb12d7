// A broken bridge, which waits for no reply and publishes frames as fast as the broker takes them.
// Usage: flood.js FOLDER EVENTS_PER_FRAME
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import { connectAsync } from 'mqtt'

const [folder, size] = process.argv.slice(2)
const { url, username, password, prefix } = JSON.parse(readFileSync(`${folder}/bridge.json`, 'utf8'))
const client = await connectAsync(url, { username, password })
const event = { type: 'tool_call', session: 'flood', turn: 1, at: Date.now(), mono: 1, tool: 'read', digest: 1 }
const events = JSON.stringify(Array.from({ length: size }, (_, n) => ({ ...event, id: n + 1, call: `call_${n}` })))
console.log('"started"')
for (let seq = 1; ; seq++) {
  client.publish(`${prefix}/v1/events/${username}/flood-${size}`, `{"seq":${seq},"events":${events}}`)
  if (client.stream.writableNeedDrain) await once(client.stream, 'drain')
  else if (seq % 100 === 0) await setImmediate()
}
