"""Keeps the daemon connected to its broker, and says when it is ready."""

import asyncio
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from sidecar.bus.client import BusError, LoginError
from sidecar.bus.login import Login
from sidecar.daemon import sd_notify
from sidecar.daemon.reload import Reloader
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.tasks import race
from sidecar.daemon.transport import MqttTransport
from sidecar.errors import SidecarError
from sidecar.logs import log
from sidecar.protocol.status import describe
from sidecar.store.errors import StoreError

if TYPE_CHECKING:
    from sidecar.store.postgres import Leased

RECONNECT_S = 0.25
GIVE_WAY_S = 5
"""How long an active daemon may be off the bus before a standby, which may still reach it, has its turn."""


class Connector:
    """Opens one `MqttTransport` after another, and gives up the lease if the broker stays away."""

    def __init__(self, runtime: Runtime, reloader: Reloader, login: Login) -> None:
        self._runtime, self._reloader, self._login = runtime, reloader, login
        self._was_ready = False
        self._fault = ""
        self._away_since: float | None = None

    async def keep_connected(self, stop: asyncio.Event) -> None:
        self._away_since = monotonic()
        if lease := self._runtime.store.lease:
            await race(self._reconnect(stop), self._give_way_when_cut_off(lease))
        else:
            await self._reconnect(stop)

    async def _give_way_when_cut_off(self, lease: "Leased") -> None:
        while True:
            await asyncio.sleep(1)
            if self._fault and self._away_since and monotonic() - self._away_since >= GIVE_WAY_S:
                with suppress(StoreError):
                    await lease.give_way(self._fault)

    async def _reconnect(self, stop: asyncio.Event) -> None:
        """Connects again whenever the broker goes away, as aiomqtt does not. Raises if the first login is refused."""
        while not stop.is_set():
            try:
                await MqttTransport(self._runtime, self._reloader, self._login).serve(stop, self._ready)
            except BusError as error:
                if isinstance(error, LoginError) and not self._was_ready:
                    raise SidecarError(f"{error}; check [broker] username and password_file") from error
                self._away_since = self._away_since or monotonic()
                if str(error) != self._fault:
                    self._fault = str(error)
                    log.error("broker_away", cause=self._fault)
                    sd_notify.notify(f"STATUS={self._fault}")
                await race(stop.wait(), asyncio.sleep(RECONNECT_S))

    def _ready(self) -> None:
        runtime, status = self._runtime, self._runtime.status.current
        self._was_ready, self._fault, self._away_since = True, "", None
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
