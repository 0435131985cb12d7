"""The daemon's place on the bus for the length of one connection: frames, queries and the retained status."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import msgspec
import structlog

from sidecar.bus.client import Connection, connect
from sidecar.bus.login import Login
from sidecar.daemon import queries
from sidecar.daemon.floodgate import Floodgate
from sidecar.daemon.reload import Reloader
from sidecar.daemon.service import Service
from sidecar.daemon.tasks import race
from sidecar.encoding import encode_json
from sidecar.errors import SidecarError
from sidecar.logs import Throttle
from sidecar.protocol import frames, wire

DOWN = b'{"up":false}'
BRIDGE_NAME = re.compile(r"[A-Za-z0-9_.@-]{1,64}/[A-Za-z0-9_.-]{1,64}")
RIVAL_WAIT_S = 1.0
DRAIN_S = 3.0
QUERY_TASKS = 4
WAITING_QUERIES = 1024
QUERIES_PER_BRIDGE = 64

log = structlog.get_logger()


class Station:
    def __init__(self, service: Service, reloader: Reloader, login: Login) -> None:
        self._service, self._reloader, self._login = service, reloader, login
        self._topics = wire.Topics(login.prefix)
        self._name = f"{login.username}/daemon-{service.status.daemon}"
        self._queries: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue(WAITING_QUERIES)
        self._asking: Counter[str] = Counter()
        self._heard = wire.Status(False)
        """The latest status on the topic, whoever published it."""
        self._probe_echoed, self._rival = asyncio.Event(), asyncio.Event()
        self._serving = False
        self._throttle = Throttle()

    async def serve(self, stop: asyncio.Event, ready: Callable[[], None]) -> None:
        """Returns once `stop` is set and the inbox is drained. Raises BusError if the connection breaks."""
        topics = self._topics
        async with connect(self._login, self._receive, (topics.status, DOWN)) as bus:
            await bus.subscribe(topics.status, topics.reply + self._name, topics.events + "+/+", topics.query + "+/+")
            await race(bus.lost(), self._probe(bus))
            self._floodgate = Floodgate(bus, topics.events, topics.query)
            self._serving = True
            await self._publish_status(bus)
            ready()
            answering = (self._answer_queries(bus) for _ in range(QUERY_TASKS))
            await race(bus.lost(), self._pump(bus), self._keep_status(bus), self._drain(bus, stop), *answering)

    def _receive(self, topic: str, payload: bytes) -> None:
        topics = self._topics
        if topic == topics.status:
            self._hear_status(payload)
        elif topic == topics.reply + self._name:
            self._rival.set()
        elif topic == topics.query + self._name:
            self._probe_echoed.set()
        elif self._serving and not self._accept(topic, payload):  # bridges send again when they see the status
            self._floodgate.dropped(topic)

    def _accept(self, topic: str, payload: bytes) -> bool:
        """False if the sender is over its share, or has no right to one."""
        is_frame = topic.startswith(self._topics.events)
        bridge = topic.removeprefix(self._topics.events if is_frame else self._topics.query)
        if not BRIDGE_NAME.fullmatch(bridge):
            self._throttle.warning("frame_refused", cause="a bridge's name has to be letters, digits and _.-")
            return False
        if not self._floodgate.admits(topic, bridge):
            if is_frame:  # judging those that wait would slow the reading of the broker's backlog
                self._service.inbox.discard(bridge)
            return False
        if is_frame:
            return self._service.inbox.put(bridge, payload[: frames.MAX_BYTES + 1])  # enough to refuse a longer one
        if self._queries.full() or self._asking[bridge] >= QUERIES_PER_BRIDGE or len(payload) > frames.MAX_QUERY_BYTES:
            self._throttle.warning("query_refused", bridge=bridge, cause="too many at once, or too long")
            return False
        self._asking[bridge] += 1
        self._queries.put_nowait((bridge, payload))
        return True

    async def _pump(self, bus: Connection) -> None:
        service = self._service
        while True:
            await service.inbox.filled()
            async with service.lock:
                await self._reloader.check()  # a cap that was just raised counts for this very frame
                for bridge, reply in await service.intake.take(service.inbox.take()):
                    await bus.publish(self._topics.reply + bridge, reply)

    async def _answer_queries(self, bus: Connection) -> None:
        while True:
            bridge, payload = await self._queries.get()
            self._asking -= Counter([bridge])
            try:
                query = frames.decode_query(payload)
            except frames.RefusedError as cause:
                self._throttle.warning("query_refused", bridge=bridge, cause=str(cause))
                continue
            answer = await queries.answer(self._service, bridge.partition("/")[0], query)
            await bus.publish(self._topics.reply + bridge, encode_json(answer))

    async def _drain(self, bus: Connection, stop: asyncio.Event) -> None:
        await stop.wait()
        self._serving = False
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_S):
                while len(self._service.inbox):  # noqa: ASYNC110 - once in a daemon's life
                    await asyncio.sleep(0.005)
                async with self._service.lock:
                    await bus.publish(self._topics.status, DOWN, retain=True)

    async def _probe(self, bus: Connection) -> None:
        """Refuses to share the prefix. A retained status alone proves nothing: a broker may have kept a stale one."""
        await bus.publish(self._topics.query + self._name, encode_json(wire.Query(1, "ping")))
        with suppress(TimeoutError):
            async with asyncio.timeout(RIVAL_WAIT_S):
                await self._probe_echoed.wait()  # the retained status has come by now
                if self._heard.up and self._heard.daemon != self._service.status.daemon:
                    await self._rival.wait()
        if self._rival.is_set():
            raise self._taken()

    def _hear_status(self, payload: bytes) -> None:
        try:
            self._heard = msgspec.json.decode(payload, type=wire.Status)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self._heard = wire.Status(False)
        if self._serving and self._heard.daemon != self._service.status.daemon:
            self._service.status_changed.set()

    async def _keep_status(self, bus: Connection) -> None:
        """Publishes each change, and again if the will of an earlier connection overwrites the status."""
        while True:
            await self._service.status_changed.wait()
            own, heard = self._service.status, self._heard
            if heard.up and heard.daemon != own.daemon and (heard.since, heard.daemon) < (own.since, own.daemon):
                raise self._taken()  # two started at the same moment; the later one gives way
            if self._serving:
                await self._publish_status(bus)
            else:
                self._service.status_changed.clear()

    async def _publish_status(self, bus: Connection) -> None:
        self._service.status_changed.clear()
        self._heard = self._service.status
        await bus.publish(self._topics.status, encode_json(self._heard), retain=True)

    def _taken(self) -> SidecarError:
        return SidecarError(
            f"another daemon already serves the topic prefix {self._login.prefix} on {self._login.url}. "
            "Stop it, or give this one another [broker] prefix."
        )
