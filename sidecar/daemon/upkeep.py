"""The daemon's chores. A chore that fails is logged and tried again at its next turn."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Coroutine

import structlog

from sidecar.daemon import sd_notify as notify
from sidecar.daemon.reload import Reloader
from sidecar.daemon.service import Service
from sidecar.days import now_ms
from sidecar.errors import SidecarError
from sidecar.logs import Throttle
from sidecar.store.database import checkpoint
from sidecar.store.facts import GATE_REFRESH_MS
from sidecar.store.retention import prune

TICK_S = 0.5
CHECKPOINT_ROWS = 1000
PRUNE_S = 3600
SILENT_MS = 3_600_000
"""A bridge's will is lost if the daemon is away just then. After this long without a frame it counts as gone."""

log = structlog.get_logger()


class Upkeep:
    def __init__(self, service: Service, reloader: Reloader) -> None:
        self._service, self._reloader = service, reloader
        self._data_version = self._read_data_version()
        self._checkpointed = 0
        self._throttle = Throttle()

    def chores(self) -> list[Coroutine[None, None, None]]:
        chores = [
            self._every(TICK_S, self._tick),
            self._every(TICK_S, self._checkpoint),
            self._every(GATE_REFRESH_MS / 1000, self._service.refresh_facts),
            self._every(PRUNE_S, self._prune),
        ]
        if interval := notify.watchdog_interval():
            chores.append(self._every(interval, self._feed_watchdog))
        return chores

    async def _every(self, seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await chore()
            except (sqlite3.Error, SidecarError) as error:
                self._throttle.warning("upkeep_failed", chore=chore.__name__.lstrip("_"), cause=str(error))
            await asyncio.sleep(seconds)

    async def _feed_watchdog(self) -> None:
        async with self._service.lock:  # an engine that is stuck must starve the watchdog
            notify.notify("WATCHDOG=1")

    async def _tick(self) -> None:
        async with self._service.lock:
            await self._reloader.check()
            self._service.review_status()
            self._service.intake.retry_store()
            seen, self._data_version = self._data_version, self._read_data_version()
        if seen != self._data_version:  # another program, such as `sidecar import`, has written to the store
            await self._service.refresh_facts()

    async def _checkpoint(self) -> None:
        changes = self._service.engine.db.total_changes
        if changes - self._checkpointed >= CHECKPOINT_ROWS:
            self._checkpointed = changes
            await asyncio.to_thread(checkpoint, self._service.paths.store)

    def _read_data_version(self) -> int:
        return int(self._service.engine.db.execute("PRAGMA data_version").fetchone()[0])

    async def _prune(self) -> None:
        service, db = self._service, self._service.engine.db
        steps, total = prune(db, service.settings.retention, now_ms()), 0
        while True:
            async with service.lock:
                deleted = next(steps, None)
                if deleted is None:
                    service.engine.states.discard()  # lets go of pruned and idle sessions
                    silent = db.execute(
                        "SELECT DISTINCT bridge FROM running LEFT JOIN state ON key = 'bridge/' || bridge"
                        " WHERE coalesce(touched, 0) < ?",
                        (now_ms() - SILENT_MS,),
                    ).fetchall()
                    break
            total += deleted
            await asyncio.sleep(0.005)
        for (bridge,) in silent:
            service.inbox.put(bridge, b'{"gone":true}')
        if total:
            log.info("pruned", rows=total)
