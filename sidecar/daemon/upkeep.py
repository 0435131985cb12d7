"""The daemon's chores. A chore that fails is logged and tried again at its next turn."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine

import structlog

from sidecar.daemon import sd_notify
from sidecar.daemon.reload import Reloader
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.store_file import keep_in_place
from sidecar.days import now_ms
from sidecar.errors import SidecarError
from sidecar.logs import Throttle
from sidecar.store.facts import GATE_REFRESH_MS
from sidecar.store.file import File

TICK_S = 0.5
SPENDING_S = 1.0
"""How far the caps that several prefixes share may lag behind the others' spending."""
PRUNE_S = 3600
SILENT_MS = 3_600_000
"""A bridge's will is lost if the daemon is away just then. After this long without a frame it counts as gone."""

log = structlog.get_logger()


class Upkeep:
    def __init__(self, runtime: Runtime, reloader: Reloader) -> None:
        self._runtime, self._reloader = runtime, reloader
        self._outside_commits: int | None = None
        self._throttle = Throttle()

    def chores(self) -> list[Coroutine[None, None, None]]:
        chores = [
            self._every(TICK_S, self._tick),
            self._every(GATE_REFRESH_MS / 1000, self._runtime.facts.refresh),
            self._every(PRUNE_S, self._prune),
        ]
        if isinstance(self._runtime.store.database, File):
            chores.append(self._every(TICK_S, self._tend_file))
        else:
            chores.append(self._every(SPENDING_S, self._runtime.facts.refresh_spending))
        if interval := sd_notify.watchdog_interval():
            chores.append(self._every(interval, self._feed_watchdog))
        return chores

    async def _every(self, seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await chore()
            except SidecarError as error:
                self._throttle.warning("upkeep_failed", chore=chore.__name__.lstrip("_"), cause=str(error))
            await asyncio.sleep(seconds)

    async def _feed_watchdog(self) -> None:
        async with self._runtime.lock:  # an engine that is stuck must starve the watchdog
            sd_notify.notify("WATCHDOG=1")

    async def _tend_file(self) -> None:
        if isinstance(file := self._runtime.store.database, File):
            await keep_in_place(self._runtime, file)
            await file.checkpoint()

    async def _tick(self) -> None:
        runtime, store = self._runtime, self._runtime.store
        async with runtime.lock:
            await self._reloader.check()
            runtime.status.review()
            await runtime.intake.retry_store()
            seen, self._outside_commits = self._outside_commits, await store.run(store.database.outside_commits)
        if seen != self._outside_commits:  # another program, such as `sidecar import`, has written to the store
            await runtime.facts.refresh()

    async def _prune(self) -> None:
        runtime, store = self._runtime, self._runtime.store
        steps, total = store.prune(runtime.settings.retention, now_ms()), 0
        while True:
            async with runtime.lock:
                deleted = await store.write(lambda: next(steps, None))
            if deleted is None:
                break
            total += deleted
            await asyncio.sleep(0.005)
        async with runtime.lock:
            store.cache.discard()  # lets go of pruned and idle sessions
            silent = await store.run(lambda: store.running.silent_bridges(now_ms() - SILENT_MS))
        for bridge in silent:
            runtime.inbox.put(bridge, b'{"gone":true}')
        if total:
            log.info("pruned", rows=total)
