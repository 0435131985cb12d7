"""Runs a gateway on a Unix socket that only its user can reach."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from sidecar.errors import SidecarError
from sidecar.host.gateway.hook_folder import HookFolder, gateway_folder
from sidecar.host.gateway.listener import Listener
from sidecar.paths import locate

if TYPE_CHECKING:
    from sidecar.host.gateway.adapter import AdapterFactory
    from sidecar.host.gateway.commands import Query
    from sidecar.host.gateway.server import Server

Adapters = Callable[[], Mapping[str, "AdapterFactory"]]
"""Loads the adapter of each harness, by the harness's name."""


async def serve(folder: Path, listener: Listener, adapters: Adapters, query: "Query | None" = None) -> NoReturn:
    """Serves until it is cancelled. It loads no server until a harness is installed or somebody connects."""
    if not any(hooks.login() for hooks in _hook_folders(folder)):
        await listener.called()
    with closing(listener):  # or hooks would wait in the queue of a gateway that has failed
        from sidecar.host.gateway.server import Server

        async with Server(folder, listener, adapters(), query, resident=True):
            await asyncio.get_running_loop().create_future()
    raise AssertionError


@asynccontextmanager
async def serving(folder: Path, adapters: Adapters) -> AsyncIterator["Server"]:
    """Runs a gateway for one job, whose hook folder `Harness.guard_job` has put in that folder.

    What the daemon has not taken by the end moves to the user's own gateway, which sends it later.
    """
    from sidecar.host.gateway.server import Server

    try:
        with closing(Listener(folder)) as listener:
            async with Server(folder, listener, adapters()) as server:
                yield server
                await server.finish()
    finally:
        for name in adapters():  # not every folder: no gateway would send what a bridge with its own link has left
            with suppress(OSError, SidecarError):
                _hand_over(HookFolder(folder / name), HookFolder(gateway_folder(locate()) / name))


def _hook_folders(folder: Path) -> list[HookFolder]:
    return [HookFolder(file.parent) for file in folder.glob("*/settings.json")]


def _hand_over(job: HookFolder, own: HookFolder) -> None:
    left = [*job.missed.glob("*.json"), *job.missed.glob("*.lost"), *job.sessions.glob("*.json"), *job.spool.glob("*")]
    installed, settings = job.login(), job.settings()
    if not (left and installed and settings):
        return
    if not own.login():
        own.set_up(installed.login, settings, joined=False)
        own.visitor_file.touch()
    for file in left:
        (own.path / file.parent.name).mkdir(mode=0o700, exist_ok=True)
        shutil.move(file, own.path / file.parent.name)
