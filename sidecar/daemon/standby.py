"""Handles failover on PostgreSQL: a daemon serves only while it holds the lease, and otherwise waits off the bus."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sidecar.bus.login import Login
from sidecar.daemon import sd_notify
from sidecar.daemon.presence import retract
from sidecar.daemon.reload import Reloader
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.tasks import race
from sidecar.days import now_ms
from sidecar.logs import log
from sidecar.store.errors import RefusedError, StoreError

if TYPE_CHECKING:
    from sidecar.store.postgres import Leased

TRY_S = 0.25
STOP_S = 3.5
"""What the active daemon is given to drain, however slow the database is."""


class Standby:
    def __init__(
        self, runtime: Runtime, reloader: Reloader, lease: "Leased", login: Login, stop: asyncio.Event
    ) -> None:
        self._reloader = reloader
        self._runtime, self._lease, self._login, self._stop = runtime, lease, login, stop
        self._was_let_in = False
        self._said: str | None = None

    async def take_turns(self, serve: Callable[[], Coroutine[None, None, None]]) -> None:
        """Runs `serve` anew each time that this daemon gets the lease. Returns once it is told to stop."""
        while not self._stop.is_set():
            self._set_role("standby")
            await race(self._acquire(), self._stop.wait(), self._follow_settings(), _feed_watchdog())
            if self._stop.is_set():
                return
            self._begin()
            try:
                await race(self._hold(), serve(), self._stop_deadline())
            except StoreError as error:  # while it loaded the pause and the facts
                self._log_waiting(error.cause)
                await asyncio.sleep(TRY_S)
            finally:
                self._set_role("standby")
                await retract(self._login, self._runtime.status.current.daemon)
                self._lease.release()

    async def _acquire(self) -> None:
        while True:
            try:
                acquired = await self._lease.acquire()
            except StoreError as error:
                if isinstance(error, RefusedError) and not self._was_let_in:
                    raise
                self._log_waiting(error.cause)
            else:
                self._was_let_in = True
                if acquired:
                    return
                self._log_waiting("")
            await asyncio.sleep(TRY_S)

    async def _follow_settings(self) -> None:
        """Keeps reloading the settings, so that it has the last good ones if the file is broken when it takes over."""
        while True:
            async with self._runtime.lock:
                await self._reloader.check()
            await asyncio.sleep(TRY_S)

    def _begin(self) -> None:
        """Becomes the active daemon. Drops all that it has in memory, since another may have been active meanwhile."""
        runtime = self._runtime
        runtime.store.attach()
        runtime.engine.discard()
        while runtime.inbox.take():
            pass
        while not runtime.orders.empty():
            runtime.orders.get_nowait()
        runtime.intake.store_fault, self._said = "", None
        runtime.status.current = replace(runtime.status.current, daemon=secrets.token_hex(8), since=now_ms())
        self._set_role("active")
        log.info("active", prefix=self._login.prefix, store=self._lease.location)

    async def _hold(self) -> None:
        cause = await self._lease.hold()
        log.error("lease_lost", cause=cause, on_failure=self._runtime.settings.bridge.on_failure)

    async def _stop_deadline(self) -> None:
        await self._stop.wait()
        await asyncio.sleep(STOP_S)

    def _set_role(self, role: str) -> None:
        self._runtime.status.current = replace(self._runtime.status.current, role=role)

    def _log_waiting(self, fault: str) -> None:
        """Logs why this daemon waits, each time that changes. With no fault, it waits for another daemon."""
        if fault == self._said:
            return
        self._said = self._runtime.intake.store_fault = fault
        if fault:
            log.error("store_away", cause=fault, store=self._lease.location)
        else:
            log.info("standby", prefix=self._login.prefix, store=self._lease.location)
        sd_notify.notify("READY=1", f"STATUS={fault or 'standing by for the active daemon'}")


async def _feed_watchdog() -> None:
    while True:
        sd_notify.notify("WATCHDOG=1")
        await asyncio.sleep(sd_notify.watchdog_interval() or 3600)
