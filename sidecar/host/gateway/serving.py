"""Runs a gateway on a Unix socket that only its user can reach."""

import asyncio
import fcntl
import os
import shutil
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from sidecar.errors import SidecarError
from sidecar.host.gateway.hook_folder import HookFolder, gateway_folder, socket_in
from sidecar.paths import locate

if TYPE_CHECKING:
    from sidecar.host.gateway.adapter import AdapterFactory

Adapters = Callable[[], Mapping[str, "AdapterFactory"]]
"""Loads the adapter of each harness, by the harness's name."""


@contextmanager
def listening(folder: Path) -> Iterator[socket.socket]:
    """Opens the gateway's socket. Hooks that connect wait in its queue until `serve` takes them."""
    path = socket_in(folder)
    for each in (folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    (folder / "lock").touch(0o600)
    with (folder / "lock").open("ab") as lock, socket.socket(socket.AF_UNIX) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SidecarError(f"another `sidecar run` already serves {path}; stop it first") from None
        path.unlink(missing_ok=True)
        listener.bind(os.fspath(path))
        try:
            path.chmod(0o600)
            listener.listen(1024)
            yield listener
        finally:
            path.unlink(missing_ok=True)


async def serve(folder: Path, listener: socket.socket, adapters: Adapters) -> NoReturn:
    """Serves until it is cancelled. It loads no server until a harness is installed or somebody connects."""
    loop = asyncio.get_running_loop()
    if not any(hooks.login() for hooks in _hook_folders(folder)):
        called = asyncio.Event()
        loop.add_reader(listener.fileno(), called.set)
        try:
            await called.wait()
        finally:
            loop.remove_reader(listener.fileno())
    with listener:  # or hooks would wait in the queue of a gateway that has failed
        from sidecar.host.gateway.server import Server

        async with Server(folder, listener, adapters()):
            await loop.create_future()
    raise AssertionError


@asynccontextmanager
async def serving(folder: Path, adapters: Adapters) -> AsyncIterator[None]:
    """Runs a gateway for one job, whose hook folder `Harness.guard_job` has put in that folder.

    What the daemon has not taken by the end moves to the user's own gateway, which sends it later.
    """
    from sidecar.host.gateway.server import Server

    try:
        with listening(folder) as listener:
            async with Server(folder, listener, adapters()) as server:
                yield
                await server.finish()
    finally:
        for hooks in _hook_folders(folder):
            with suppress(OSError, SidecarError):
                _hand_over(hooks, HookFolder(gateway_folder(locate()) / hooks.path.name))


def _hook_folders(folder: Path) -> list[HookFolder]:
    return [HookFolder(file.parent) for file in folder.glob("*/settings.json")]


def _hand_over(job: HookFolder, own: HookFolder) -> None:
    left = [*job.missed.glob("*.json"), *job.sessions.glob("*.json"), *job.spool.glob("*")]
    installed, settings = job.login(), job.settings()
    if not (left and installed and settings):
        return
    if not own.login():
        own.set_up(installed.login, settings, joined=False)
        own.visitor_file.touch()
    for file in left:
        (own.path / file.parent.name).mkdir(mode=0o700, exist_ok=True)
        shutil.move(file, own.path / file.parent.name)
