"""Routes the frames and queries that arrive on one MQTT connection, and publishes the replies."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

from sidecar.bus.client import Connection, connect
from sidecar.bus.login import Login
from sidecar.daemon.flood_guard import FloodGuard
from sidecar.daemon.presence import DOWN, Presence
from sidecar.daemon.query_queue import QueryQueue
from sidecar.daemon.reload import Reloader
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.tasks import race
from sidecar.encoding import encode_json
from sidecar.logs import Throttle
from sidecar.protocol import frames, wire

BRIDGE_NAME = re.compile(r"[A-Za-z0-9_.@-]{1,64}/[A-Za-z0-9_.-]{1,64}")
DRAIN_S = 3.0
QUERY_TASKS = 4


class MqttTransport:
    def __init__(self, runtime: Runtime, reloader: Reloader, login: Login) -> None:
        self._runtime, self._reloader, self._login = runtime, reloader, login
        self._topics = wire.Topics(login.prefix)
        self._presence = Presence(runtime.status, login, runtime.store.confirm)
        self._queries = QueryQueue(runtime, self._topics)
        self._throttle = Throttle()

    async def serve(self, stop: asyncio.Event, ready: Callable[[], None]) -> None:
        """Serves until `stop` is set and the inbox is empty. Raises BusError if the connection breaks."""
        topics, presence = self._topics, self._presence
        async with connect(self._login, self._receive, (topics.status, DOWN)) as bus:
            await bus.subscribe(topics.status, presence.reply_topic, topics.events + "+/+", topics.query + "+/+")
            await race(bus.lost(), presence.probe(bus))
            self._flood_guard = FloodGuard(bus, topics.events, topics.query)
            presence.up = True
            await presence.publish(bus)
            ready()
            answering = [self._queries.keep_answering(bus) for _ in range(QUERY_TASKS)]
            sending = [self._answer_frames(bus), self._pass_orders(bus), presence.keep_published(bus), *answering]
            await race(bus.lost(), self._drain(bus, stop), *sending)

    def _receive(self, topic: str, payload: bytes) -> None:
        if self._presence.takes(topic, payload) or not self._presence.up:  # bridges resend when they see the status
            return
        if not self._accept(topic, payload):
            self._flood_guard.dropped(topic)

    def _accept(self, topic: str, payload: bytes) -> bool:
        """Queues a frame or query. Returns False if the sender is over its share or has an invalid name."""
        is_frame = topic.startswith(self._topics.events)
        bridge = topic.removeprefix(self._topics.events if is_frame else self._topics.query)
        if not BRIDGE_NAME.fullmatch(bridge):
            self._throttle.warning("frame_refused", cause="a bridge's name has to be letters, digits and _.-")
            return False
        if not self._flood_guard.admits(topic, bridge):
            if is_frame:  # judging those that wait would slow the reading of the broker's backlog
                self._runtime.inbox.discard(bridge)
            return False
        if is_frame:
            return self._runtime.inbox.put(bridge, payload[: frames.MAX_BYTES + 1])  # enough to refuse a longer one
        return self._queries.put(bridge, payload)

    async def _answer_frames(self, bus: Connection) -> None:
        runtime = self._runtime
        while True:
            await runtime.inbox.filled()
            async with runtime.lock:
                await self._reloader.check()  # a cap that was just raised counts for this very frame
                for bridge, reply in await runtime.intake.take(runtime.inbox.take()):
                    await bus.publish(self._topics.reply + bridge, reply)

    async def _pass_orders(self, bus: Connection) -> None:
        while True:
            bridge, order = await self._runtime.orders.get()
            await bus.publish(self._topics.reply + bridge, encode_json(order))

    async def _drain(self, bus: Connection, stop: asyncio.Event) -> None:
        await stop.wait()
        self._presence.up = False
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_S):
                while len(self._runtime.inbox):  # noqa: ASYNC110 - once in a daemon's life
                    await asyncio.sleep(0.005)
                async with self._runtime.lock:
                    await self._presence.withdraw(bus)
