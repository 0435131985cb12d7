"""Runs the daemon's periodic tasks, such as reloading and pruning. One that fails is logged and tried again."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime

from sidecar.daemon import sd_notify
from sidecar.daemon.reload import Reloader
from sidecar.daemon.runtime import Runtime, Trouble
from sidecar.days import now_ms
from sidecar.errors import SidecarError
from sidecar.host.workspace.checkpoints.prune import prune
from sidecar.logs import Throttle, log
from sidecar.store.facts import GATE_REFRESH_MS
from sidecar.store.file import File

TROUBLE = "store/file"
STOP_FIRST = "Stop the daemon before you delete, move or restore the store. A restart clears this warning."
GONE = b'{"gone":true}'
TICK_S = 0.5
SPENDING_S = 1.0
"""How far the caps that several prefixes share may lag behind the others' spending."""
PRUNE_S = 3600
SILENT_MS = 3_600_000
"""A bridge's will is lost if the daemon is away just then. After this long without a frame it counts as gone."""


class Upkeep:
    def __init__(self, runtime: Runtime, reloader: Reloader) -> None:
        self._runtime, self._reloader = runtime, reloader
        self._outside_commits: int | None = None
        self._throttle = Throttle()

    def periodic_tasks(self) -> list[Coroutine[None, None, None]]:
        periodic_tasks = [
            self._every(TICK_S, self._tick),
            self._every(GATE_REFRESH_MS / 1000, self._runtime.facts.refresh),
            self._every(PRUNE_S, self._prune),
            self._every(PRUNE_S, self._prune_checkpoints),
        ]
        if isinstance(self._runtime.store.database, File):
            periodic_tasks.append(self._every(TICK_S, self._maintain_file))
        else:
            periodic_tasks.append(self._every(SPENDING_S, self._runtime.facts.refresh_spending))
        if interval := sd_notify.watchdog_interval():
            periodic_tasks.append(self._every(interval, self._feed_watchdog))
        return periodic_tasks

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

    async def _maintain_file(self) -> None:
        if isinstance(file := self._runtime.store.database, File):
            await restore_store_file(self._runtime, file)
            await file.checkpoint()

    async def _tick(self) -> None:
        runtime, store = self._runtime, self._runtime.store
        async with runtime.lock:
            await self._reloader.check()
            runtime.status.review()
            await runtime.intake.retry_store()
            seen, self._outside_commits = self._outside_commits, await store.run(store.database.outside_commits)
        for bridge in runtime.intake.departures.overdue():
            runtime.inbox.put(bridge, GONE)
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
            runtime.inbox.put(bridge, GONE)
        if total:
            log.info("pruned", rows=total)

    async def _prune_checkpoints(self) -> None:
        """Deletes this machine's old checkpoints also when no prompt ends, as they hold the content of files."""
        try:
            await asyncio.to_thread(prune, self._runtime.paths.data, self._runtime.settings.checkpoints)
        except OSError as error:
            raise SidecarError(str(error)) from None


async def restore_store_file(runtime: Runtime, file: File) -> None:
    """Restores the store's file if it was deleted or replaced while the daemon still has all of it open."""
    if not file.displaced():
        return
    aside = file.path.with_name(f"{file.path.name}.found-{datetime.now(UTC):%Y%m%dT%H%M%S%f}")
    async with runtime.lock:
        try:
            replaced = file.put_back(aside)
        except (OSError, SidecarError) as error:
            detail = f"{file.path} was deleted or replaced while the daemon ran, and cannot be put back: {error}"
            remedy = "Mend that, and leave the daemon running: it holds the only copy, and keeps trying."
            if getattr(runtime.troubles.get(TROUBLE), "status", "") != "fail":
                log.error("store_lost", cause=detail, remedy=remedy)
            runtime.troubles[TROUBLE] = Trouble("store", "fail", detail, remedy)
            return
        runtime.store.attach()
        await runtime.intake.start()
    detail = f"{file.path} was {'replaced' if replaced else 'deleted'} while the daemon ran, which put it back whole"
    if replaced:
        detail += f"; the file that lay there is now {aside}"
    log.warning("store_put_back", cause=detail, remedy=STOP_FIRST)
    runtime.troubles[TROUBLE] = Trouble("store", "warn", detail, STOP_FIRST)
