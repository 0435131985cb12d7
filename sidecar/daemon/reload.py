"""Reloads the settings when their file changes. Bad settings are logged, and the last good ones stay."""

import asyncio
from pathlib import Path
from time import monotonic

import structlog
from msgspec.structs import replace

from policies.guards import step_gate
from sidecar import logs
from sidecar.daemon.runtime import Runtime
from sidecar.errors import SidecarError
from sidecar.settings import load

SETTLE_S = 0.03
EMPTY_SETTLE_S = 1.0
"""An editor empties or removes a file on its way to saving it. That must not count as a return to the defaults."""
NEED_RESTART = ("broker", "store", "metrics")

Stamp = tuple[int, int, int, int]

log = structlog.get_logger()


def stamp_of(file: Path) -> Stamp:
    try:
        stat = file.stat()
    except OSError:
        return 0, 0, 0, 0
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


class Reloader:
    """Polls, since one `stat` also sees renames, links and container mounts. Call it with the runtime's lock held."""

    def __init__(self, runtime: Runtime, loaded: Stamp) -> None:
        self._runtime, self._file = runtime, runtime.paths.settings
        self._loaded = loaded
        self._empty_since: float | None = None

    async def check(self) -> None:
        stamp = stamp_of(self._file)
        if stamp == self._loaded:
            return
        if not stamp[0]:
            self._empty_since = self._empty_since or monotonic()
            if monotonic() - self._empty_since < EMPTY_SETTLE_S:
                return
        await asyncio.sleep(SETTLE_S)
        if stamp_of(self._file) == stamp:
            await self.reload()

    async def reload(self) -> None:
        runtime, engine = self._runtime, self._runtime.engine
        self._loaded, self._empty_since = stamp_of(self._file), None
        old = runtime.settings
        try:
            new = load(runtime.paths)
            gate = runtime.facts.current.gate
            if new.table(step_gate.POLICY) != old.table(step_gate.POLICY):
                gate = await runtime.facts.gate_under(new)
            engine.configure(replace(new, **{name: getattr(old, name) for name in NEED_RESTART}))
        except SidecarError as error:
            engine.settings_error = str(error)
            log.error("settings_refused", cause=engine.settings_error, remedy="the last good settings stay in force")
            return
        engine.settings_error = ""
        logs.set_level(new.log.level)
        engine.around.facts = replace(runtime.facts.current, gate=gate)
        runtime.status.review()
        runtime.alerts_due.set()  # the receivers may have changed
        log.info("settings_reloaded", file=str(self._file))
        if waiting := [name for name in NEED_RESTART if getattr(new, name) != getattr(old, name)]:
            log.warning("restart_needed", tables=waiting)
