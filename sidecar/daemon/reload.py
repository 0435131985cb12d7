"""Reloads the settings when their file changes. Bad settings are logged, and the last good ones stay.

Each reading is given the agents' recent tool calls, by which `settings.edits` tells whose edit it may be.
"""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from time import monotonic

from msgspec.structs import replace

from policies.guards import step_gate
from sidecar.daemon import log_output
from sidecar.daemon.refusals import tell_of_edit
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.timers import running_sessions
from sidecar.engine import agent_calls
from sidecar.engine.prices import load_vendors
from sidecar.errors import SidecarError
from sidecar.logs import log
from sidecar.paths import Paths
from sidecar.settings import Settings, edits, load
from sidecar.settings.schema import NEED_RESTART
from sidecar.store import StoreError

SETTLE_S = 0.03
EMPTY_SETTLE_S = 1.0
"""An editor empties or removes a file on its way to saving it. That must not count as a return to the defaults."""
HOLD_S = 0.05
"""How long decisions wait for a reading. One that takes longer is taken up by a later check."""
READ_S = 30

Stamp = tuple[int, int, int, int]


def stamp_of(file: Path) -> Stamp:
    """Returns values that change when the file does. The first is its size, which is 0 for a missing file."""
    with suppress(OSError):
        stat = file.stat()
        return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
    with suppress(OSError):
        return 0, 0, 0, file.lstat().st_ino
    return 0, 0, 0, 0


class Reading:
    """Reads the file on a thread, since a pipe, a plugin's import or the price list may take any time."""

    def __init__(self, paths: Paths, stamp: Stamp, calls: list[edits.AgentCall]) -> None:
        self.stamp, self.began = stamp, monotonic()
        self.outcome: Future[Settings | BaseException] = Future()
        threading.Thread(target=self._read, args=(paths, calls), daemon=True).start()

    def _read(self, paths: Paths, calls: list[edits.AgentCall]) -> None:
        try:
            settings = load(paths, calls)
            if settings.refuses_unpriced():
                load_vendors()
        except BaseException as error:  # a plugin's import may even exit
            self.outcome.set_result(error)
        else:
            self.outcome.set_result(settings)


class Reloader:
    """Polls the file, since `stat` also sees renames, links and mounts. Call it with the runtime's lock held."""

    def __init__(self, runtime: Runtime, loaded: Stamp) -> None:
        self._runtime, self._file = runtime, runtime.paths.settings
        self._loaded = self._seen = loaded
        self._seen_since = monotonic()
        self._reading: Reading | None = None
        self._unheld = self._loosenings()
        self._calls_checked: object = None

    async def check(self) -> None:
        stamp = stamp_of(self._file)
        if stamp != self._seen:
            self._seen, self._seen_since = stamp, monotonic()
        if self._reading and self._reading.stamp == stamp:
            await self._take(self._reading)
        elif stamp != self._loaded and (stamp[0] or monotonic() - self._seen_since >= EMPTY_SETTLE_S):
            await asyncio.sleep(SETTLE_S)
            if stamp_of(self._file) == stamp:
                await self.reload()
        elif stamp == self._loaded and (self._runtime.reload_due or await self._turns_out_an_agents()):
            await self.reload()

    def note_last_edit(self) -> None:
        """Judges any edit since the last check, as the daemon ends. The next one will not know of these calls."""
        if self._unheld or stamp_of(self._file) != self._loaded:
            with suppress(SidecarError):
                load(self._runtime.paths, list(self._runtime.engine.translator.ended_calls))

    def _loosenings(self) -> list[edits.Loosening]:
        """Returns the loosenings that are in force because no agent is known to have made them."""
        record = edits.read(self._runtime.paths) or edits.Edits()
        return [edit for edit in record.loosened.values() if not edit.held_for]

    async def _turns_out_an_agents(self) -> bool:
        """Tells whether a call that was heard of late, as after an outage, was running at one of those edits."""
        ended = self._runtime.engine.translator.ended_calls
        latest = (self._is_active, ended[-1] if ended else None)
        if not self._unheld or latest == self._calls_checked:
            return False
        calls, self._calls_checked = await self._calls(), latest
        return any(edit.made_in(calls) for edit in self._unheld)

    @property
    def _is_active(self) -> bool:
        return self._runtime.status.current.role != "standby"

    async def _calls(self) -> list[edits.AgentCall]:
        calls = list(self._runtime.engine.translator.ended_calls)
        with suppress(StoreError):
            for session in await running_sessions(self._runtime) if self._is_active else ():
                calls += agent_calls.running(session)
        return calls

    async def reload(self) -> None:
        stamp, self._runtime.reload_due = stamp_of(self._file), False
        self._reading = reading = Reading(self._runtime.paths, stamp, await self._calls())
        await asyncio.wait([asyncio.wrap_future(reading.outcome)], timeout=HOLD_S)
        await self._take(reading)

    async def _take(self, reading: Reading) -> None:
        done = reading.outcome.done()
        if not done and monotonic() - reading.began < READ_S:
            return
        self._reading = None
        if stamp_of(self._file) != reading.stamp:  # it was being saved again, and may have been read half written
            return
        outcome = reading.outcome.result() if done else SidecarError(f"{self._file}: not read in {READ_S} seconds")
        if isinstance(outcome, BaseException):
            self._refuse(outcome)
        else:
            try:
                await self._apply(outcome)
            except (Exception, SystemExit) as error:
                self._refuse(error)
        self._unheld = [] if self._runtime.engine.settings_error else self._loosenings()
        self._loaded = reading.stamp  # only now: a daemon that loses its lease meanwhile is cancelled, and reads again

    def _refuse(self, error: BaseException) -> None:
        # Another package's message may quote a secret of its table.
        unforeseen = f"{self._file}: applying it raised {type(error).__name__}; if it names plugins, check their tables"
        self._runtime.engine.settings_error = cause = str(error) if isinstance(error, SidecarError) else unforeseen
        trace = {} if isinstance(error, SidecarError) else {"exc_info": error}
        log.error("settings_refused", cause=cause, remedy="the last good settings stay in force", **trace)

    async def _apply(self, new: Settings) -> None:
        runtime, engine, old = self._runtime, self._runtime.engine, self._runtime.settings
        gate = runtime.facts.current.gate
        if new.table(step_gate.POLICY) != old.table(step_gate.POLICY):
            with suppress(StoreError):  # that is no fault of the settings, and the gate is worked out again later
                gate = await runtime.facts.gate_under(new)
        engine.configure(replace(new, **{name: getattr(old, name) for name in NEED_RESTART}))
        engine.settings_error = ""
        log_output.set_level(new.log.level)
        engine.around.facts = replace(runtime.facts.current, gate=gate)
        runtime.status.review()
        runtime.alerts_due.set()  # the receivers may have changed
        if self._is_active:
            with suppress(StoreError):
                await tell_of_edit(runtime, old)
        log.info("settings_reloaded", file=str(self._file))
        if waiting := [name for name in NEED_RESTART if getattr(new, name) != getattr(old, name)]:
            log.warning("restart_needed", tables=waiting)
