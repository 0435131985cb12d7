"""Publishes the daemon's retained status on the bus, and checks that no other daemon serves its topic prefix."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec

from sidecar.bus.client import BusError, Connection, connect
from sidecar.bus.login import Login
from sidecar.daemon.status import StatusKeeper
from sidecar.encoding import encode_json
from sidecar.errors import SidecarError
from sidecar.protocol import wire

DOWN = b'{"up":false}'
RIVAL_WAIT_S = 1.0
RETRACT_S = 1.0


class Presence:
    """Keeps the status published for the length of one connection."""

    def __init__(
        self, status: StatusKeeper, login: Login, confirm: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Takes in `confirm` a check that returns only while this daemon is the active one."""
        self._status, self._login, self._confirm = status, login, confirm
        topics, name = wire.Topics(login.prefix), f"{login.username}/daemon-{status.current.daemon}"
        self.status_topic, self.reply_topic, self._probe_topic = topics.status, topics.reply + name, topics.query + name
        self.up = False
        """The daemon has claimed the prefix, and has not begun to stop."""
        self._heard = wire.Status(up=False)
        """The latest status on the topic, whoever published it."""
        self._probe_echoed, self._rival_answered = asyncio.Event(), asyncio.Event()

    def takes(self, topic: str, payload: bytes) -> bool:
        """Handles a message if it is about the status or the probe, and returns whether it was."""
        if topic == self.status_topic:
            self._hear_status(payload)
        elif topic == self.reply_topic:
            self._rival_answered.set()
        elif topic == self._probe_topic:
            self._probe_echoed.set()
        else:
            return False
        return True

    async def probe(self, bus: Connection) -> None:
        """Raises if another daemon answers. A retained status alone proves nothing: a broker may keep a stale one."""
        self._probe_echoed.clear()
        await bus.publish(self._probe_topic, encode_json(wire.Query(1, "ping")))
        with suppress(TimeoutError):
            async with asyncio.timeout(RIVAL_WAIT_S):
                await self._probe_echoed.wait()  # the retained status has come by now
                if self._heard.up and self._heard.daemon != self._status.current.daemon:
                    await self._rival_answered.wait()
        if self._rival_answered.is_set():
            raise self._taken()

    async def publish(self, bus: Connection) -> None:
        if self._confirm:
            await self._confirm()
        self._status.changed.clear()
        self._heard = self._status.current
        await bus.publish(self.status_topic, encode_json(self._heard), retain=True)

    async def keep_published(self, bus: Connection) -> None:
        """Publishes each change, and again if the will of an earlier connection overwrites the status."""
        while True:
            await self._status.changed.wait()
            own, heard = self._status.current, self._heard
            if heard.up and heard.daemon != own.daemon and (heard.since, heard.daemon) < (own.since, own.daemon):
                await self.probe(bus)  # if two started at the same moment, the later one gives way
            if self.up:
                await self.publish(bus)
            else:
                self._status.changed.clear()

    async def withdraw(self, bus: Connection) -> None:
        await bus.publish(self.status_topic, DOWN, retain=True)

    def _hear_status(self, payload: bytes) -> None:
        self._heard = _status_in(payload)
        if self.up and self._heard.daemon != self._status.current.daemon:
            self._status.changed.set()

    def _taken(self) -> SidecarError:
        return SidecarError(
            f"another daemon already serves the topic prefix {self._login.prefix} on {self._login.url}. "
            "Stop it, or give this one another [broker] prefix."
        )


async def retract(login: Login, daemon: str) -> None:
    """Takes down the retained status if it is still that daemon's, so that no bridge waits for it."""
    topic, heard = wire.Topics(login.prefix).status, asyncio.Queue[bytes]()
    with suppress(TimeoutError, BusError):
        async with asyncio.timeout(RETRACT_S), connect(login, lambda _, payload: heard.put_nowait(payload)) as bus:
            await bus.subscribe(topic)
            if _status_in(await heard.get()).daemon == daemon:
                await bus.publish(topic, DOWN, retain=True)


def _status_in(payload: bytes) -> wire.Status:
    try:
        return msgspec.json.decode(payload, type=wire.Status)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return wire.Status(up=False)
