"""The floor: the daemon's own MQTT client, allowing every call, with no policy and no store."""

import asyncio
from contextlib import AsyncExitStack

import msgspec
import uvloop

from sidecar.bus.client import connect
from sidecar.bus.embedded import embedded_broker
from sidecar.bus.login import login_for
from sidecar.paths import locate
from sidecar.protocol import wire
from sidecar.settings import load


class Event(msgspec.Struct):
    id: int = 0


class Frame(msgspec.Struct):
    seq: int = 0
    events: list[Event] = []


async def main():
    paths = locate()
    broker = load(paths).broker
    login, topics, decode = login_for(broker, paths), wire.Topics(broker.prefix), msgspec.json.Decoder(Frame).decode
    async with AsyncExitStack() as stack:
        if not broker.url:
            await stack.enter_async_context(embedded_broker(login))
        frames = asyncio.Queue()
        bus = await stack.enter_async_context(connect(login, lambda *message: frames.put_nowait(message)))
        await bus.subscribe(topics.events + "+/+")
        await bus.publish(topics.status, msgspec.json.encode(wire.Status(up=True, revision=wire.REVISION)), retain=True)
        print('{"event":"ready"}', flush=True)
        while True:
            topic, payload = await frames.get()
            frame = decode(payload)
            reply = wire.Reply(frame.seq, [wire.Command(event.id, "allow") for event in frame.events if event.id])
            await bus.publish(topic.replace("/events/", "/reply/"), msgspec.json.encode(reply))


uvloop.run(main())
