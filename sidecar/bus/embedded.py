"""The embedded broker: amqtt on loopback, with one login. Left to itself it binds all interfaces and admits anyone."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.errors import BrokerError
from amqtt.mqtt.publish import PublishPacket
from amqtt.plugins.base import BaseAuthPlugin
from amqtt.session import Session

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.logs import Throttle
from sidecar.protocol.frames import MAX_BYTES

MAX_PACKET_BYTES = 4 * MAX_BYTES
"""Above the frame limit, so that a frame that is too long gets the daemon's refusal and not a closed socket."""
MAX_CONNECTIONS = 512
LOGIN_S = 5.0
"""A connection that has not logged in by then is closed. When all slots are taken, the oldest such goes at once."""
READS_IN_A_ROW = 128
"""About twenty packets. Then a client that has sent more lets the others have their turn."""

_throttle = Throttle()


class OneLogin(BaseAuthPlugin):
    """Admits one login. amqtt's password file uses argon2, at 200 ms a connection, which a random password can skip."""

    @dataclass
    class Config:
        username: str = ""
        password: str = ""

    async def authenticate(self, *, session: Session) -> bool:
        given, own = (f"{who.username}\0{who.password}".encode() for who in (session, self.config))
        admitted = session.password is not None and hmac.compare_digest(given, own)
        if not admitted:
            _throttle.warning("login_refused", remedy="run `sidecar install` again if dsh has an old password")
        return admitted


class _BoundedReader(StreamReaderAdapter):
    _reads = 0

    async def read(self, n: int = -1) -> bytes:
        self._reads += 1
        if not self._reads % READS_IN_A_ROW:
            await asyncio.sleep(0)
        if n > MAX_PACKET_BYTES:
            _throttle.warning("packet_refused", bytes=n, limit=MAX_PACKET_BYTES)
            raise ConnectionResetError
        return await super().read(n)


class _Writer(StreamWriterAdapter):
    def hang_up(self) -> None:
        self._writer.transport.abort()

    def offer(self, message: bytes) -> None:
        """Writes a message, unless the client has stopped reading. What is not acknowledged is sent again."""
        transport = self._writer.transport
        if not transport.is_closing() and transport.get_write_buffer_size() < MAX_PACKET_BYTES:
            self.write(message)


class _Broker(Broker):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self.anonymous: dict[_Writer, asyncio.TimerHandle] = {}
        """The connections that have yet to log in, oldest first."""

    async def stream_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, listener_name: str
    ) -> None:
        client = _Writer(writer)
        if self.slots.locked() and self.anonymous:
            oldest = next(iter(self.anonymous))
            self.anonymous.pop(oldest).cancel()
            oldest.hang_up()
        try:
            async with self.slots:
                self.anonymous[client] = asyncio.get_running_loop().call_later(LOGIN_S, client.hang_up)
                with suppress(Exception):  # whatever one client sends ends only its own connection
                    await self._client_connected(listener_name, _BoundedReader(reader), client)
        finally:
            if timer := self.anonymous.pop(client, None):
                timer.cancel()
            writer.close()

    async def _handle_client_session(
        self, reader: Any, writer: Any, client_session: Session, handler: Any, *rest: Any
    ) -> None:
        if timer := self.anonymous.pop(writer, None):
            timer.cancel()
        client_session.keep_alive = 0  # amqtt spends a task on each packet to watch it, and then does not enforce it
        handler.handle_publish = partial(self._forward, handler.handle_publish)
        try:
            await super()._handle_client_session(reader, writer, client_session, handler, *rest)
        finally:
            # amqtt keeps every session and topic filter for good, those of refused logins too.
            client = client_session.client_id or ""
            if self._sessions.get(client, (None,))[0] is client_session:
                await self._delete_session(client)
            self._subscriptions = {topic: members for topic, members in self._subscriptions.items() if members}

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        """Serves only the client's own filters. amqtt tries everyone's, and drops the client if one is added then."""
        if any(member is session for member, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)

    async def _forward(self, queue: Callable[[PublishPacket], Awaitable[None]], packet: PublishPacket) -> None:
        """Writes a plain message straight to its subscribers. amqtt's route has two unbounded queues and four tasks."""
        topic = packet.topic_name or "$"
        if packet.qos or packet.retain_flag or not set(topic).isdisjoint("$#+"):
            await queue(packet)
            return
        message = packet.to_bytes()
        for pattern, members in self._subscriptions.items():
            for session, _ in members if self._matches(topic, pattern) else ():
                if isinstance(writer := getattr(self._get_handler(session), "writer", None), _Writer):
                    writer.offer(message)


@asynccontextmanager
async def embedded_broker(login: Login) -> AsyncIterator[None]:
    host, port = login.address
    broker = _Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{host}:{port}"}},
            "plugins": {f"{__name__}.OneLogin": {"username": login.username, "password": login.password}},
        }
    )
    try:
        await broker.start()
    except BrokerError as error:
        raise SidecarError(
            f"cannot listen on {host}:{port}: {error.__cause__ or error}. "
            "Stop the program or daemon that has the port, or set another [broker] port and run `sidecar setup`."
        ) from None
    try:
        yield
    finally:
        with suppress(TimeoutError):  # a client that never sent CONNECT would hold it up
            await asyncio.wait_for(broker.shutdown(), 2)
