"""Starts the daemon, keeps it connected, and stops it on a signal."""

import asyncio
import fcntl
import gc
import os
import signal
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, contextmanager, suppress

import structlog

from policies import shell
from sidecar import logs
from sidecar.bus.client import BusError, LoginError
from sidecar.bus.login import Login, login_for
from sidecar.daemon import sd_notify as notify
from sidecar.daemon.reload import Reloader, stamp_of
from sidecar.daemon.service import Service
from sidecar.daemon.tasks import race
from sidecar.daemon.transport import Station
from sidecar.daemon.upkeep import Upkeep
from sidecar.engine.core import Engine
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.protocol.status import describe
from sidecar.settings import load
from sidecar.store.database import explained, open_store

RECONNECT_S = 0.25

log = structlog.get_logger()


async def serve(paths: Paths) -> None:
    stop, hangup = asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, hangup)):
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    stamp = stamp_of(paths.settings)
    settings = load(paths)
    logs.configure(settings.log.level)
    login = login_for(settings.broker, paths)
    async with AsyncExitStack() as stack:
        stack.enter_context(_sole_daemon(paths))
        db = stack.enter_context(closing(open_store(paths.store, check=True)))
        with explained(paths.store):
            service = Service(paths, stack.enter_context(Engine(db, settings)))
        if not settings.broker.url:
            from sidecar.bus.embedded import embedded_broker

            await stack.enter_async_context(embedded_broker(login))
        if settings.metrics.enabled:
            from sidecar.daemon.metrics import serve_metrics

            serve_metrics(service)
        reloader = Reloader(service, stamp)
        shell.read(">x")  # loads the parser now, and not inside some call's deadline
        gc.freeze()  # a full collection would otherwise walk every module, inside some policy's 100 ms
        gc.set_threshold(20_000)  # a batch makes thousands of tuples, and no cycles
        await race(
            _Connector(service, reloader, login).keep_connected(stop),
            _reload_on(hangup, service, reloader),
            *Upkeep(service, reloader).chores(),
        )
        notify.notify("STOPPING=1")
    log.info("stopped")


@contextmanager
def _sole_daemon(paths: Paths) -> Iterator[None]:
    paths.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(paths.data / "daemon.lock", os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SidecarError(
                f"another daemon (process {file.read().strip() or 'unknown'}) already uses the store {paths.store}. "
                "Stop it, or give this one another SIDECAR_HOME."
            ) from None
        with suppress(OSError):  # the number is a courtesy, which a full disk can do without
            os.pwrite(file.fileno(), f"{os.getpid():<10}\n".encode(), 0)
        yield


async def _reload_on(hangup: asyncio.Event, service: Service, reloader: Reloader) -> None:
    while await hangup.wait():
        hangup.clear()
        notify.reloading()
        async with service.lock:
            reloader.reload()
        notify.notify("READY=1")


class _Connector:
    def __init__(self, service: Service, reloader: Reloader, login: Login) -> None:
        self._service, self._reloader, self._login = service, reloader, login
        self._was_ready = False
        self._fault = ""

    async def keep_connected(self, stop: asyncio.Event) -> None:
        """aiomqtt does not reconnect. A broker that is away is waited for; one that refuses the first login is not."""
        while not stop.is_set():
            try:
                await Station(self._service, self._reloader, self._login).serve(stop, self._ready)
            except BusError as error:
                if isinstance(error, LoginError) and not self._was_ready:
                    raise SidecarError(f"{error}; check [broker] username and password_file") from error
                if str(error) != self._fault:
                    self._fault = str(error)
                    log.error("broker_away", cause=self._fault)
                    notify.notify(f"STATUS={self._fault}")
                await race(stop.wait(), asyncio.sleep(RECONNECT_S))

    def _ready(self) -> None:
        service, status = self._service, self._service.status
        self._was_ready, self._fault = True, ""
        log.info(
            "ready",
            broker=self._login.url,
            prefix=self._login.prefix,
            mode=status.mode,
            paused=status.paused,
            settings=str(service.paths.settings),
            store=str(service.paths.store),
            version=status.version,
        )
        notify.notify("READY=1", f"STATUS={describe(status)}")
