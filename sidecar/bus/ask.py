"""Puts one query to a running daemon."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

import msgspec

from sidecar.bus.client import BusError, connect
from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.protocol import wire

TIMEOUT_S = 5.0


class NoDaemonError(BusError):
    pass


async def ask(login: Login, query: str, args: dict[str, Any] | None = None, wait_s: float = TIMEOUT_S) -> Any:
    """The answer's result. Raises BusError if nobody answers, and SidecarError if the daemon says no."""
    topics, name = wire.Topics(login.prefix), f"{login.username}/ask-{secrets.token_hex(6)}"
    answered: asyncio.Future[wire.Answer | None] = asyncio.get_running_loop().create_future()

    def receive(topic: str, payload: bytes) -> None:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, asyncio.InvalidStateError):
            if topic != topics.status:
                answered.set_result(msgspec.json.decode(payload, type=wire.Answer))
            elif not msgspec.json.decode(payload, type=wire.Status).up:
                answered.set_result(None)

    answer = None
    async with connect(login, receive) as bus:
        await bus.subscribe(topics.reply + name, topics.status)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                await bus.publish(topics.query + name, msgspec.json.encode(wire.Query(1, query, args or {})))
                answer = await answered
    if answer is None:
        raise NoDaemonError(f"no daemon answers on the broker at {login.url}, under the prefix {login.prefix}")
    if answer.error:
        raise SidecarError(answer.error)
    return answer.result
