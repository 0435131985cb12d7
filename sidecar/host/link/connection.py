"""Connects a bridge to the broker under one name, and reconnects whenever the connection breaks."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import msgspec

from sidecar.bus.client import Connection, connect
from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.protocol import wire

GONE = b'{"gone":true}'
PING = '{"id":0,"query":"ping"}'
RETRY_S = 0.25
MAX_UNSENT = 128

OUTDATED = "the daemon is older than this bridge; upgrade it, or restart it if you have"

Message = wire.Status | wire.Reply | wire.Order | wire.Answer | SidecarError
"""An error stands in for the status of a daemon that is too old to use."""


class _Pong(msgspec.Struct):
    status: wire.Status


class BridgeConnection:
    def __init__(self, login: Login, instance: str, on_message: Callable[[Message], None]) -> None:
        self._login, self._on_message = login, on_message
        topics, name = wire.Topics(login.prefix), f"{login.username}/{instance}"
        self._status, self._reply = topics.status, topics.reply + name
        self._events, self._query = topics.events + name, topics.query + name
        self._bus: Connection | None = None
        self._daemon, self._outdated = "", False
        self._unsent: asyncio.Queue[tuple[str, str]] = asyncio.Queue(MAX_UNSENT)

    def send_frame(self, payload: str) -> bool:
        """Queues a frame. False if it was dropped: nothing piles up behind a broker that has stopped reading."""
        return not self._outdated and self._send(self._events, payload)

    def send_query(self, payload: str) -> bool:
        return self._send(self._query, payload)

    def ping(self) -> None:
        """Asks for the status. During a flood the daemon serves only the bridges that it knows, such as by a ping."""
        self.send_query(PING)

    async def send_gone(self) -> None:
        if self._bus:
            with suppress(Exception):  # the broker then sends the will
                await asyncio.wait_for(self._bus.publish(self._events, GONE), 0.1)

    async def keep_open(self, down: Callable[[SidecarError], None]) -> NoReturn:
        while True:
            try:
                await self.serve(will=True)
            except SidecarError as error:
                down(error)
            await asyncio.sleep(RETRY_S)

    async def serve(self, *, will: bool) -> None:
        """Connects, and serves until the connection breaks. Then it raises BusError."""
        async with connect(self._login, self._receive, (self._events, GONE) if will else None, retain=False) as bus:
            self._bus, self._unsent, self._daemon = bus, asyncio.Queue(MAX_UNSENT), ""
            sending = asyncio.create_task(self._keep_sending(bus))
            try:
                await bus.subscribe(self._reply, self._status)
                self.ping()
                await bus.lost()
            finally:
                self._bus = None
                sending.cancel()

    def _send(self, topic: str, payload: str) -> bool:
        if not self._bus or self._unsent.full():
            return False
        self._unsent.put_nowait((topic, payload))
        return True

    async def _keep_sending(self, bus: Connection) -> None:
        with suppress(Exception):  # `lost` reports a broken connection
            while True:
                topic, payload = await self._unsent.get()
                await bus.publish(topic, payload.encode())

    def _receive(self, topic: str, payload: bytes) -> None:
        """Decodes a message and passes it on. A malformed one is dropped, and the deadline reports that."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            fields = msgspec.json.decode(payload, type=dict[str, Any])
            kind: type[Message] = wire.Status
            if topic != self._status:
                kind = wire.Reply if "seq" in fields else wire.Order if "order" in fields else wire.Answer
            message = msgspec.convert(fields, kind)
            if isinstance(message, wire.Answer) and message.id == 0:
                # A cluster's retained status may be missing or stale, and the answer to a ping makes up for it.
                message = msgspec.convert(message.result, _Pong).status
                if message.daemon == self._daemon:
                    return
            if isinstance(message, wire.Status):
                self._daemon, self._outdated = message.daemon, message.up and message.revision < wire.REVISION
            asyncio.get_running_loop().call_soon(
                self._on_message, SidecarError(OUTDATED) if self._outdated else message
            )
