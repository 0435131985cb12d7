"""What `sidecar run` does besides the daemon and, on a host that has joined a team, in its place."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import structlog

from sidecar.bus.login import Login
from sidecar.client import joined_login
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES, adapters
from sidecar.host.gateway.hook_folder import gateway_folder
from sidecar.host.gateway.serving import listening, serve
from sidecar.host.link.drainer import keep_draining
from sidecar.paths import Paths

log = structlog.get_logger()


def team_login(paths: Paths) -> Login | None:
    """The login of a host that needs no daemon of its own, since every harness on it has joined a team."""
    installed = (make().installed_login() for make in HARNESSES.values())
    return joined_login(paths) if all(each.joined for each in installed if each) else None


@asynccontextmanager
async def host_side(paths: Paths, login: Login, *, required: bool) -> AsyncIterator[None]:
    """Runs the gateway, and drains every harness's spool. Unless it is `required`, a gateway that fails is logged."""
    folder = gateway_folder(paths)
    async with AsyncExitStack() as stack:
        work = [keep_draining(login, filter(None, (make().spool_folder() for make in HARNESSES.values())))]
        try:
            work.append(serve(folder, stack.enter_context(listening(folder)), adapters))
        except (SidecarError, OSError) as error:
            if required:
                work[0].close()
                raise
            # By then the daemon has set up the log.
            asyncio.get_running_loop().call_later(1, _log_failure, str(error))
        tasks = [asyncio.create_task(coroutine) for coroutine in work]
        for task in tasks:
            task.add_done_callback(_log_ending)
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


def stop_signal() -> asyncio.Event:
    """It is set at SIGTERM or SIGINT. The settings are the joined daemon's, so SIGHUP has nothing to reload."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    loop.add_signal_handler(signal.SIGHUP, lambda: None)
    return stop


def _log_ending(task: asyncio.Task[object]) -> None:
    if not task.cancelled():
        _log_failure(repr(task.exception()))


def _log_failure(cause: str) -> None:
    log.error("gateway_failed", error=cause)
