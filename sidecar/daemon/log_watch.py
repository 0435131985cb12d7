"""Has this machine's harness logs imported as they change, and tells the person of sessions that ran unguarded."""

import asyncio
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

import msgspec

from policies import events, meter
from policies.facts import DAY_MS
from policies.record import TurnRecord
from policies.units import remember
from sidecar.daemon.runtime import Runtime, Trouble
from sidecar.daemon.timers import running_sessions
from sidecar.days import local, now_ms, start_of
from sidecar.engine.core import Judgement
from sidecar.engine.logged_spend import running_turn
from sidecar.errors import SidecarError
from sidecar.harnesses import TITLES
from sidecar.harnesses.log_homes import LogHome, LogRequest, log_homes
from sidecar.logs import log
from sidecar.settings.schema import Core
from sidecar.store import Store, StoreError
from sidecar.store.alerts import PendingAlert
from sidecar.store.decisions import Decision
from sidecar.store.logs import Logs, file_key

IMPORTER = (sys.executable, "-P", "-m", "sidecar.importer.background")
LOGS_IN_A_PASS = 1000
LONGEST_PASS_S = 600
"""The next pass goes on from what this one has committed."""
SESSIONS_TOLD = 1024
ALERTS_IN_A_PASS = 3
OUTRUN_MS = 1000
"""A log that goes on this long after its session's last event may have lost its bridge."""
TOPIC = "unchecked"


class LogState(NamedTuple):
    path: Path
    size: int
    modified: int


class LogWatch:
    """Looks at the logs' sizes in a thread, and starts the importer only if one of them has changed."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._unreadable: dict[LogHome, set[LogState]] = {}
        """The files that the importer has passed over. They are tried again when they change."""
        self._heard: dict[str, int] = {}
        """The time of each running session's last event, as of the last pass."""
        self._silent: dict[str, int] = {}
        """Those that had been the same in the pass before."""
        self._told: dict[str, bool] = {}
        self._warned_at = 0

    async def keep_reading(self) -> None:
        """Waits before the first pass too, so that the spools are drained first."""
        runtime = self._runtime
        while True:
            await asyncio.sleep(runtime.settings.harness_logs.interval_ms / 1000)
            if now_ms() - self._warned_at > DAY_MS:
                runtime.troubles.pop("unguarded", None)
            if runtime.settings.harness_logs.enabled and (homes := log_homes(runtime.paths)):
                with suppress(StoreError):  # the next frame reports it
                    await self._pass(homes)

    async def _pass(self, homes: list[LogHome]) -> None:
        runtime, before = self._runtime, self._heard
        self._heard = await runtime.store.read(lambda store: _last_events(store, runtime.settings.broker.username))
        self._silent = dict(self._heard.items() & before.items())
        for home in homes:
            trouble = f"logs/{home.folder}"
            try:
                await self._read(home)
                runtime.troubles.pop(trouble, None)
            except (SidecarError, OSError) as error:
                if trouble not in runtime.troubles:
                    log.warning("logs_unread", harness=home.harness, cause=str(error))
                detail = f"the logs in {home.folder} cannot be imported: {error}"
                runtime.troubles[trouble] = Trouble("logs", "warn", detail, "`sidecar import --logs` tries it.")
        if self._silent:
            async with runtime.lock:
                await _interrupt_outrun(runtime, self._silent)

    def _is_reported(self, state: LogState) -> bool:
        """Whether a bridge is reporting the turn that the log holds. The path has the session's id, or its start."""
        return any(
            session not in self._silent or state.modified <= (at + OUTRUN_MS) * 1_000_000
            for session, at in self._heard.items()
            if session in str(state.path) or state.path.stem.endswith(f"-{session[:8]}")
        )

    async def _read(self, home: LogHome) -> None:
        runtime, passed_over = self._runtime, self._unreadable.get(home, set())
        changed = await runtime.store.read(lambda store: _unread(store, runtime, _recent_logs(home, runtime)))
        due = [each for each in changed if not (each in passed_over or self._is_reported(each))][:LOGS_IN_A_PASS]
        if not due:
            return
        unseen = await self._import(home, due)
        left = await runtime.store.read(lambda store: _unread(store, runtime, due))
        self._unreadable[home] = passed_over.intersection(changed).union(left)
        await runtime.facts.refresh_logged_spend()
        await self._tell([turn for turn in unseen if turn.started_at >= home.since and turn.session not in self._told])

    async def _import(self, home: LogHome, logs: list[LogState]) -> list[TurnRecord]:
        """Runs the importer under the settings that are in force, which may not be the file's."""
        paths, settings = self._runtime.paths, self._runtime.settings
        core = Core(broker=settings.broker, store=settings.store, retention=settings.retention, prices=settings.prices)
        request = LogRequest(
            home,
            [os.fsencode(each.path) for each in logs],
            core,
            f"{paths.settings}",
            f"{paths.data}",
            settings.estimates_unpriced(),
        )
        process = await asyncio.create_subprocess_exec(*IMPORTER, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        try:
            out, err = await asyncio.wait_for(process.communicate(msgspec.msgpack.encode(request)), LONGEST_PASS_S)
        except TimeoutError:
            raise SidecarError(f"it took over {LONGEST_PASS_S} s") from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            cause = err.decode(errors="replace").strip().rpartition("\n")[2]
            raise SidecarError(cause or f"the importer ended with status {process.returncode}")
        return msgspec.json.decode(out, type=list[TurnRecord])

    async def _tell(self, turns: list[TurnRecord]) -> None:
        """Records one decision for each session, and sends the first few as alerts."""
        runtime, judgement = self._runtime, Judgement()
        changes, sends = judgement.changes, TOPIC in runtime.settings.alert_topics()
        for turn in turns:
            decision = _unguarded(turn, runtime.settings.broker.username)
            remedy = (
                f"If `sidecar doctor` finds no fault, {TITLES[turn.harness]} was started with a flag that leaves out "
                "hooks and plugins or before `sidecar setup`, or the daemon was away."
            )
            changes.decisions.append(decision)
            if sends and len(changes.alerts) < ALERTS_IN_A_PASS:
                changes.alerts.append(PendingAlert(decision, TOPIC, remedy))
            runtime.troubles["unguarded"] = Trouble("unguarded", "warn", decision.text, remedy)
            self._told, self._warned_at = remember(self._told, turn.session, True, SESSIONS_TOLD), now_ms()
        if turns:
            async with runtime.lock:
                await runtime.store.allot_ids(changes.decisions)
                await runtime.commit(judgement)


def _recent_logs(home: LogHome, runtime: Runtime) -> list[LogState]:
    """Returns the logs that were written to this month or yesterday, oldest first. No cap counts an earlier day."""
    zone, reader, found = runtime.settings.zone(), home.reader(), []
    since = start_of(local(now_ms() - DAY_MS, zone).date().replace(day=1), zone) * 1_000_000
    for path in reader.find(reader.home) if reader.has_logs() else ():
        with suppress(OSError):
            if (status := reader.status(path)).modified >= since:
                found.append(LogState(path, *status))
    return sorted(found, key=lambda each: each.modified)


def _unread(store: Store, runtime: Runtime, logs: list[LogState]) -> list[LogState]:
    """Returns the logs that have changed since their import."""
    host = runtime.settings.broker.username
    known = {file.file: (file.size, file.modified) for file in Logs(store.db).files(host).values()}
    return [each for each in logs if known.get(file_key(each.path)) != (each.size, each.modified)]


def _last_events(store: Store, host: str) -> dict[str, int]:
    spans = (running_turn(store, host, session) for owner, session, _ in store.running.all() if owner == host)
    return {span.session: span.until for span in spans if span}


async def _interrupt_outrun(runtime: Runtime, silent: dict[str, int]) -> None:
    """Records as interrupted each running turn whose log has gone on without its bridge. The log then mends it.

    A bridge that went away while the daemon was down has left no word of it.
    """
    store, judgement, told = runtime.store, Judgement(), []
    for session in await running_sessions(runtime):
        state = session.state
        if session.host != runtime.settings.broker.username or silent.get(session.id) != state.at:
            continue
        later = await store.run(
            partial(Logs(store.db).around, session.host, session.id, state.at + OUTRUN_MS, now_ms())
        )
        steps = session.row("session").get(meter.POLICY.name, meter.State).model_calls
        if any(turn.from_log and (turn.started_at > state.at or turn.model_calls > steps) for turn in later):
            told.append((session, events.Interrupted(session.context())))
    for session, _ in told:
        session.state.bridge, judgement.changes.running[session.host, session.id] = "", None
        session.touch("session")
    if told:
        await runtime.engine.tell(told, judgement)
        await runtime.commit(judgement)


def _unguarded(turn: TurnRecord, host: str) -> Decision:
    text = (
        f"A session of {TITLES[turn.harness]} in {turn.project} ran unguarded ({turn.session}). "
        "What its log shows counts towards the spend caps, but no cap can stop it."
    )
    return Decision(
        at=turn.at,
        host=host,
        harness=turn.harness,
        session=turn.session,
        turn=turn.turn,
        project=turn.project,
        call_id=None,
        tool=None,
        policy="notify",
        command="alert",
        text=text,
        figures={"turn": turn.turn},
        settings=msgspec.Raw(b"{}"),
        status="recorded",
    )
