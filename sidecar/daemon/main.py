"""Starts the daemon, and stops it on a signal."""

import asyncio
import fcntl
import gc
import os
import signal
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path

from policies import shell
from sidecar.bus.login import login_for
from sidecar.daemon import log_output, sd_notify
from sidecar.daemon.alert_sender import AlertSender
from sidecar.daemon.connector import Connector
from sidecar.daemon.finished import keep_telling
from sidecar.daemon.log_watch import LogWatch
from sidecar.daemon.nights import keep_nights
from sidecar.daemon.reload import Reloader, stamp_of
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.standby import Standby
from sidecar.daemon.tasks import race
from sidecar.daemon.timers import keep_ticking
from sidecar.daemon.upkeep import Upkeep, restore_store_file
from sidecar.engine.core import Engine
from sidecar.engine.interrupt import Interrupter
from sidecar.errors import SidecarError
from sidecar.harnesses import TRAITS
from sidecar.logs import log
from sidecar.paths import Paths
from sidecar.settings import load
from sidecar.store import Store
from sidecar.store.file import File


async def serve(paths: Paths) -> None:
    stop, hangup = asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, hangup)):
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    paths.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    stamp = stamp_of(paths.settings)
    settings = load(paths, calls=())
    log_output.configure(settings.log.level)
    login = login_for(settings.broker, paths)
    async with AsyncExitStack() as stack:
        stack.enter_context(_sole_daemon(paths, paths.data if settings.store.url else paths.store))
        store = stack.enter_context(Store.open_to_serve(settings, paths))
        engine = stack.enter_context(Engine(store, settings, TRAITS, Interrupter(paths.data / "stuck-policy")))
        runtime = Runtime(paths, engine)
        if not store.lease:
            await runtime.start()
        if not settings.broker.url:
            from sidecar.bus.embedded import embedded_broker

            await stack.enter_async_context(embedded_broker(login))
        if settings.metrics.enabled:
            from sidecar.daemon.metrics import serve_metrics

            serve_metrics(runtime)
        reloader = Reloader(runtime, stamp)
        shell.read(">x")  # loads the parser now, and not inside some call's deadline
        gc.freeze()  # a full collection would otherwise walk every module, inside some policy's 100 ms
        connector = Connector(runtime, reloader, login)

        async def guard() -> None:
            if store.lease:
                await runtime.start()
            timed = keep_ticking(runtime), AlertSender(runtime).keep_delivering(), LogWatch(runtime).keep_reading()
            own = keep_nights(runtime), keep_telling(runtime)
            await race(connector.keep_connected(stop), *Upkeep(runtime, reloader).periodic_tasks(), *timed, *own)

        work = Standby(runtime, reloader, store.lease, login, stop).take_turns(guard) if store.lease else guard()
        await race(work, _reload_on(hangup, runtime, reloader))
        reloader.note_last_edit()
        if isinstance(store.database, File):
            await restore_store_file(runtime, store.database)
        sd_notify.notify("STOPPING=1")
    log.info("stopped")


@contextmanager
def _sole_daemon(paths: Paths, used: Path) -> Iterator[None]:
    with os.fdopen(os.open(paths.data / "daemon.lock", os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SidecarError(
                f"another daemon (process {file.read().strip() or 'unknown'}) already uses "
                f"the {'store' if used == paths.store else 'folder'} {used}. "
                "Stop it, or give this one another SIDECAR_HOME."
            ) from None
        with suppress(OSError):  # the number is a courtesy, which a full disk can do without
            os.pwrite(file.fileno(), f"{os.getpid():<10}\n".encode(), 0)
        yield


async def _reload_on(hangup: asyncio.Event, runtime: Runtime, reloader: Reloader) -> None:
    while await hangup.wait():
        hangup.clear()
        sd_notify.reloading()
        async with runtime.lock:
            await reloader.reload()
        sd_notify.notify("READY=1")
