"""Keeps the daemon connected to its broker, and says when it is ready."""

import asyncio

import structlog

from sidecar.bus.client import BusError, LoginError
from sidecar.bus.login import Login
from sidecar.daemon import sd_notify
from sidecar.daemon.reload import Reloader
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.tasks import race
from sidecar.daemon.transport import MqttTransport
from sidecar.errors import SidecarError
from sidecar.protocol.status import describe

RECONNECT_S = 0.25

log = structlog.get_logger()


class Connector:
    def __init__(self, runtime: Runtime, reloader: Reloader, login: Login) -> None:
        self._runtime, self._reloader, self._login = runtime, reloader, login
        self._was_ready = False
        self._fault = ""

    async def keep_connected(self, stop: asyncio.Event) -> None:
        """aiomqtt does not reconnect. A broker that is away is waited for; one that refuses the first login is not."""
        while not stop.is_set():
            try:
                await MqttTransport(self._runtime, self._reloader, self._login).serve(stop, self._ready)
            except BusError as error:
                if isinstance(error, LoginError) and not self._was_ready:
                    raise SidecarError(f"{error}; check [broker] username and password_file") from error
                if str(error) != self._fault:
                    self._fault = str(error)
                    log.error("broker_away", cause=self._fault)
                    sd_notify.notify(f"STATUS={self._fault}")
                await race(stop.wait(), asyncio.sleep(RECONNECT_S))

    def _ready(self) -> None:
        runtime, status = self._runtime, self._runtime.status.current
        self._was_ready, self._fault = True, ""
        log.info(
            "ready",
            broker=self._login.url,
            prefix=self._login.prefix,
            mode=status.mode,
            paused=status.paused,
            settings=str(runtime.paths.settings),
            store=runtime.store.location,
            version=status.version,
        )
        sd_notify.notify("READY=1", f"STATUS={describe(status)}")
