"""The floor: aiomqtt as its manual shows it, allowing every call, with no policy and no store."""

import socket
from contextlib import AsyncExitStack

import aiomqtt
import msgspec
import uvloop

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
        no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
        client = aiomqtt.Client(
            *login.address, username=login.username, password=login.password, socket_options=no_delay
        )
        await stack.enter_async_context(client)
        await client.subscribe(topics.events + "+/+")
        await client.publish(topics.status, b'{"up":true}', retain=True)
        print('{"event":"ready"}', flush=True)
        async for message in client.messages:
            frame = decode(message.payload)
            reply = wire.Reply(frame.seq, [wire.Command(event.id, "allow") for event in frame.events if event.id])
            await client.publish(message.topic.value.replace("/events/", "/reply/"), msgspec.json.encode(reply))


uvloop.run(main())
