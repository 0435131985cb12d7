"""A running daemon, as the commands that act on it see it."""

import asyncio
from pathlib import Path
from typing import Any

import msgspec

from sidecar.bus.ask import ask
from sidecar.bus.client import BusError
from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.dsh.home import client_login
from sidecar.paths import locate
from sidecar.protocol import wire


class Health(msgspec.Struct):
    status: wire.Status
    store_fault: str = ""
    settings_error: str = ""


def health(login: Login) -> Health:
    return msgspec.convert(asyncio.run(ask(login, "ping")), Health)


def tell(config: Path | None, query: str, **args: Any) -> Any:
    try:
        return asyncio.run(ask(client_login(locate(config)), query, args))
    except BusError as error:
        raise SidecarError(f"{error}. This needs a running daemon; `sidecar doctor` says what to do.") from None
