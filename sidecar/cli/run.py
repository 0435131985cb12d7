"""`sidecar run`: runs the daemon and the gateway or, on a host that has joined a team, the gateway alone."""

import argparse
import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial

import uvloop

from sidecar.bus.login import Login
from sidecar.client import ask, client_login, joined_login
from sidecar.daemon import log_output, sd_notify
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES, adapters
from sidecar.host.gateway.hook_folder import gateway_folder
from sidecar.host.gateway.listener import Listener
from sidecar.host.gateway.serving import serve
from sidecar.host.link.drainer import keep_draining
from sidecar.logs import log
from sidecar.paths import Paths, locate
from sidecar.person import require_person
from sidecar.settings import load


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It also runs the gateway that hooks and mods call, and on a host that has joined a team, only that. "
        "Logs go to standard output. SIGTERM drains and exits; SIGHUP reloads the settings."
    )


def run_run(options: argparse.Namespace) -> None:
    paths = locate(options.config)
    if paths.named:
        require_person(None, "start the daemon with other settings")
    uvloop.run(_gateway_alone(paths) if team_login(paths) else _daemon_and_gateway(paths))


async def _daemon_and_gateway(paths: Paths) -> None:
    from sidecar.daemon.main import serve as serve_daemon  # a gateway alone is spared its imports

    async with _gateway(paths, client_login(paths), required=False):
        await serve_daemon(paths)


async def _gateway_alone(paths: Paths) -> None:
    log_output.configure(load(paths).log.level)
    login, stop = client_login(paths), asyncio.create_task(_stop_signal().wait())
    async with _gateway(paths, login, required=True):
        log.info("ready", role="gateway", broker=login.url)
        sd_notify.notify("READY=1")
        while not stop.done():
            sd_notify.notify("WATCHDOG=1")
            await asyncio.wait([stop], timeout=sd_notify.watchdog_interval())
        sd_notify.notify("STOPPING=1")
    log.info("stopped")


def team_login(paths: Paths) -> Login | None:
    """Returns the team's login if every harness here has joined a team, so that this host needs no daemon."""
    installed = (make().installed_login() for make in HARNESSES.values())
    return joined_login(paths) if all(each.joined for each in installed if each) else None


@asynccontextmanager
async def _gateway(paths: Paths, login: Login, *, required: bool) -> AsyncIterator[None]:
    """Runs the gateway, and drains every harness's spool. Unless it is `required`, a gateway that fails is logged."""
    folder = gateway_folder(paths)
    async with AsyncExitStack() as stack:
        work = [keep_draining(login, filter(None, (make().spool_folder() for make in HARNESSES.values())))]
        try:
            work.append(serve(folder, stack.enter_context(closing(Listener(folder))), adapters, partial(ask, login)))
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


def _stop_signal() -> asyncio.Event:
    """Returns an event that SIGTERM or SIGINT sets. SIGHUP is ignored: a joined host has no settings to reload."""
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
