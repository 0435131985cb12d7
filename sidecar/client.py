"""Sends queries to a running daemon over the broker, for the commands that need one."""

import asyncio
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from sidecar.bus.client import BusError, connect
from sidecar.bus.login import Login, login_for
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES
from sidecar.paths import Paths, locate
from sidecar.protocol import wire
from sidecar.protocol.live import Trouble
from sidecar.settings import load

TIMEOUT_S = 5.0


class NoDaemonError(BusError):
    """Raised when the broker was reached, but no daemon answers on it."""


class Health(msgspec.Struct):
    """The daemon's answer to a ping."""

    status: wire.Status
    store_fault: str = ""
    settings_error: str = ""
    troubles: list[Trouble] = []


def joined_login(paths: Paths) -> Login | None:
    """Returns the login of a host that joined a team with `install --url`. Its own settings then have no effect."""
    if load(paths).broker.url or paths.named:
        return None
    installed = (make_harness().installed_login() for make_harness in HARNESSES.values())
    return next((each.login for each in installed if each and each.joined), None)


def client_login(paths: Paths) -> Login:
    """Returns the login by which a command reaches the daemon: a joined team's, or else that of the settings."""
    return joined_login(paths) or login_for(load(paths).broker, paths)


async def ask(login: Login, query: str, args: dict[str, Any] | None = None, wait_s: float = TIMEOUT_S) -> Any:
    """Puts one query to the daemon. Raises BusError if nobody answers, and SidecarError if the daemon says no."""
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


def health(login: Login) -> Health:
    """Pings the daemon."""
    return msgspec.convert(asyncio.run(ask(login, "ping")), Health)


def running_daemons_login(paths: Paths) -> Login:
    """Returns `client_login`, or a bridge's login if the settings are invalid, since the daemon runs on then."""
    try:
        return client_login(paths)
    except SidecarError:
        installed = (make_harness().installed_login() for make_harness in HARNESSES.values())
        if bridge := next(filter(None, installed), None):
            return bridge.login
        raise


def tell(config: Path | None, query: str, **args: Any) -> Any:
    """Has the daemon do something, and returns its result. `config` is the value of `--config`."""
    try:
        return asyncio.run(ask(running_daemons_login(locate(config)), query, args))
    except BusError as error:
        raise SidecarError(f"{error}. This needs a running daemon; `sidecar doctor` says what to do.") from None
