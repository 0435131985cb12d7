"""Keeps the turns of one agent, the root or a subagent, which is a session to the daemon."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import psutil

from policies.units import digest, remember
from sidecar.days import now_ms
from sidecar.host.clients.notes import Dialect
from sidecar.host.gateway.adapter import Adapter, replace_file
from sidecar.host.gateway.command_hooks.calls import Calls
from sidecar.host.gateway.command_hooks.estimate import Estimate
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.host.gateway.command_hooks.saved import Failure, Restart, Saved
from sidecar.protocol import wire

TURNS_KEPT = 64
MAX_NOTICES = 8
FOLLOWED, RESTING = ".json", ".rest"
"""The endings of a thread's file. A gateway that starts takes up the followed ones."""


@dataclass
class Program:
    """A harness's process that has run a hook."""

    process: psutil.Process | None
    """None unless it was seen to be the parent of our hook."""
    stop: wire.Command | None = None
    """Why the whole process was told to end."""


def for_person(command: wire.Command) -> str:
    """Returns a command's text with its remedy, which the model must not read."""
    return f"{command.text} {command.remedy.removeprefix('dsh-sidecar: ')}".strip()


class Thread(ABC):
    """A harness's subclass adds what its hooks cannot do: reading usage, and ending a turn."""

    dialect: ClassVar[Dialect]
    restarts_itself = False
    """The harness will follow this turn with another, with no prompt, as it does for a goal."""
    attended = False
    """A person began the running turn, at the harness's own prompt."""
    worked_in = ""
    """The latest turn that has had a hook other than one of our commands."""
    parents_turn: str | None = None
    """The turn of its parent that is nothing but this thread's work, and so ends with it."""
    next_prompt = ""
    """The text with which a turn that waits is to go on, if not the usual one. It is never saved."""
    forgets_prompt = False
    """The harness would not know the person's prompt if it were resumed now."""

    def __init__(self, adapter: Adapter, saved: Saved, file: Path) -> None:
        self.saved, self._adapter, self._file = saved, adapter, file
        self.offset = saved.offset
        self.calls = Calls(adapter, saved, self.stamp)
        self.notices: list[wire.Command] = []
        self.from_subagents: list[str] = []
        """What its subagents' hooks have shown since its own last hook."""
        self.model, self.heard_at = "", now_ms()
        self.stepping = False
        """A model step has begun that the daemon has not been asked about."""
        self.due_hold: wire.Command | None = None
        """The answer to a step that was under way, which no call has been held to yet."""
        self.held_hooks = 0
        self.unpausable = False
        """An attempt to end the running turn at a hold has failed."""
        self.changed_files = False
        """Checkpoints have shown changes in this turn."""
        self.woken, self.reading = asyncio.Event(), asyncio.Lock()
        self._announced = self._has_gap = False
        self._holding_works = True
        self.step_began = 0
        self._estimate = Estimate()

    @abstractmethod
    async def read(self, end: int) -> None:
        """Reports what the harness has logged since `offset`, up to `end`, and moves `offset` past it."""

    @abstractmethod
    def log_end(self) -> int:
        """Returns the `end` up to which `read` has to go for all that is logged by now."""

    @abstractmethod
    async def interrupt(self, program: Program) -> bool:
        """Ends the running turn from outside. Returns whether that worked."""

    async def can_restart(self, program: Program) -> bool:
        """Whether the session is open, in a process that `restart` can reach."""
        return False

    async def restart(self, program: Program, text: str) -> bool:
        """Starts a turn from outside, with a prompt if there is `text`. Returns whether that worked."""
        return False

    @classmethod
    def parent_of(cls, note: Note) -> str:
        """Returns the thread that started a subagent."""
        return note.parent or note.root

    async def await_result(self, note: Note) -> None:
        """Waits for whatever a call's `PostToolUse` hook does not say of its result."""
        return

    def follow_approval(self) -> None:
        """Dates the start of the calls that wait for approval, where the harness's log will not."""
        return

    def first_offset(self, note: Note) -> int:
        """Returns where to begin in a transcript that is new to us. What is before it is past work, or inherited."""
        return note.offset

    def go_on(self) -> None:
        """Notes that the turn is sent back to work, with a step that the daemon has been asked about."""
        self.step_began = now_ms()

    def patience_ms(self, note: Note) -> int | None:
        """Returns how long a hook can wait before the harness asks the model again, or None if it never does."""
        return None

    @property
    def is_finishing(self) -> bool:
        """Whether the latest step has had a reply with no call. A stop would save nothing, and fail finished work."""
        return False

    @property
    def stop(self) -> wire.Command | None:
        return self.saved.stop

    @property
    def turn(self) -> int:
        return next(reversed(self.saved.turns.values()), 0)

    def stamp(self, at: int = 0, turn_id: str | None = None) -> dict[str, Any]:
        """Returns the fields that all events have, and announces the session if need be. Logs have only wall time."""
        at, saved = at or now_ms(), self.saved
        stamp = {"session": saved.id, "turn": saved.turns.get(turn_id or "", self.turn), "at": at, "mono": at}
        if not self._announced:
            self._announced = True
            announcement = wire.Session(**stamp, workspace=saved.cwd, parent=saved.parent, job=saved.job)  # type: ignore[arg-type]
            self._adapter.describe(announcement)
            works = {"hold": self._holding_works, "command": self.attended}
            announcement.abilities = [each for each in announcement.abilities or () if works.get(each, True)]
            self.report(announcement)
        return stamp

    def announce_holding(self, *, works: bool) -> None:
        """Tells the daemon whether a hold works here. It stops a thread that cannot be held."""
        if works != self._holding_works:
            self._holding_works, self._announced = works, False

    def report(self, event: wire.Event) -> None:
        self._adapter.link.report(event)

    def save(self) -> None:
        replace_file(self._file.with_suffix(FOLLOWED), msgspec.json.encode(self.saved))

    def rest(self) -> None:
        replace_file(self._file.with_suffix(RESTING), msgspec.json.encode(self.saved))
        self._file.with_suffix(FOLLOWED).unlink(missing_ok=True)

    async def hear(self, note: Note) -> None:
        """Brings the thread up to the moment of a hook."""
        saved, self.heard_at, self.model = self.saved, now_ms(), note.model or self.model
        saved.heard_turn = note.turn_id
        is_late = saved.turns.get(note.turn_id, self.turn) < self.turn  # a hook can outlive its killed process
        is_new = (saved.cwd, saved.job, saved.pid, saved.transcript) != (note.cwd, note.job, note.pid, note.transcript)
        if is_new and not is_late:
            if not saved.transcript:
                self.offset = saved.offset = self.first_offset(note)
            saved.cwd, saved.job, saved.pid, saved.transcript = note.cwd, note.job, note.pid, note.transcript
            self._announced = False
            self.save()
        self.worked_in = self.worked_in if note.command else note.turn_id
        await self.catch_up(note)

    async def catch_up(self, note: Note) -> None:
        """Reads the log up to a hook, and starts that hook's turn if the log has not."""
        await self.read(note.offset)
        if note.turn_id and note.event != "Interrupt":
            self.start_turn(note.turn_id, note.at)

    async def read_on(self) -> bool:
        """Reads all that is logged by now. Returns False instead if a missed hook has to be heard first.

        The end is taken before the look, since the gateway may be frozen in between while the harness goes on.
        """
        end = self.log_end()
        if self._adapter.missed.has_any_of(self.saved.id.encode().hex()):
            return False
        await self.read(end)
        return True

    def step(self) -> wire.Step:
        return wire.Step(**self.stamp(), id=0, model=self.model, provider=self.saved.provider)

    def refuse(self, stop: wire.Command) -> None:
        """Marks the turn as stopped, so that none of its calls runs any more."""
        if not self.stop:
            self.saved.stop, self.saved.refused_steps = stop, max(1, self.saved.refused_steps)
            self.applied(stop)
            self.woken.set()
            self.save()

    def estimate_usage(self, note: Note) -> None:
        """Charges an estimate for the request that led to a hook, in a session that has no transcript."""
        if note.event == "PostToolUse":
            self._estimate.add_result(note.size)
        elif note.event in ("PreToolUse", "Stop", "SubagentStop") and not note.outer_call:
            written = sum(size or 0 for size in note.sizes.values()) + sum(len(str(t)) for t in note.text.values())
            key = _key(f"request {note.call or note.began or note.at}")
            counts = self._estimate.request(written)
            self.report(wire.ModelDone(**self.stamp(note.at), key=key, model=self.model, **counts))

    def report_changes(self, note: Note) -> None:
        for number, fields in enumerate(note.changes):
            key = _key(f"changes {note.event} {note.call} {note.began} {number}")
            self.report(msgspec.convert(fields | self.stamp(note.at) | {"key": key}, wire.Changes))
            self.changed_files |= bool(fields["paths"])

    def end_turn(
        self, reason: str, at: int, turn_id: str | None = None, place: int = 0, failure: Failure | None = None
    ) -> None:
        """Takes the end of a turn in the harness. One that may go on is not reported as over yet."""
        saved = self.saved
        turn_id = turn_id or saved.running
        if turn_id == saved.running:
            self.settle_hold("cancelled")
            if saved.unhooked:
                self.report(wire.Gap(**self.stamp(at), lost=len(saved.unhooked)))
            saved.running, self.stepping, saved.unhooked = "", False, []
            reason = "stopped" if self.stop else reason
            if reason in ("error", "max-tokens") and not saved.parent:
                saved.restart = Restart(turn_id, reason, at, failure or Failure())
            elif not (saved.restart and saved.restart.interrupted and reason in ("aborted", "interrupted")):
                saved.restart = None
            if saved.restart:
                self.calls.close_turn(turn_id, at)
                self.save()
        # A gateway that starts may read the end of a turn again, which has gone on under another id since.
        latest = {number: each for each, number in saved.turns.items()}.get(saved.turns.get(turn_id, 0), turn_id)
        if turn_id == latest and not (saved.restart and saved.restart.turn_id == turn_id):
            self.report_end(reason, at, turn_id, place, failure.code if failure else "")

    def end_restart(self, at: int = 0, status: str = "cancelled") -> None:
        """Reports the end of the turn that waits to go on, if one does."""
        if restart := self.saved.restart:
            self.saved.restart = None
            if restart.verdict and restart.verdict.command != "hold":
                self.applied(restart.verdict, status, at)
            reason = "stopped" if self.stop else restart.reason
            ended = at or (now_ms() if restart.verdict else restart.at)
            self.report_end(reason, ended, restart.turn_id, failure=restart.failure.code)
            self.save()

    def report_end(self, reason: str, at: int, turn_id: str, place: int = 0, failure: str = "") -> None:
        """Tells the daemon that a turn is over. It heeds only the first such report."""
        self.calls.close_turn(turn_id, at)
        if turn_id in self.saved.turns:
            self.report(wire.TurnEnd(**self.stamp(at, turn_id), reason=reason, failure=failure, place=place))

    def mark_gap(self, at: int = 0) -> None:
        if not self._has_gap:
            self._has_gap = True
            self.report(wire.Gap(**self.stamp(at)))

    def applied(self, command: wire.Command, status: str = "applied", at: int = 0) -> None:
        if command.decisions:
            self.report(
                wire.Applied(**self.stamp(at), command=command.command, decisions=command.decisions, status=status)
            )

    def settle_hold(self, status: str) -> None:
        if self.due_hold:
            self.applied(self.due_hold, status)
        self.due_hold = None

    def notify(self, notice: wire.Command) -> None:
        self.notices.append(notice)
        if len(self.notices) > MAX_NOTICES:
            self.applied(self.notices.pop(0), "cancelled")

    def start_turn(self, turn_id: str, at: int, place: int = 0, *, foreign: bool = False) -> None:
        """Takes the start of a turn in the harness. `foreign` says that it is surely not the one that we asked for."""
        saved, restart = self.saved, self.saved.restart
        if turn_id in saved.turns:
            return
        ours = bool(restart and restart.launched and not foreign)
        saved.first_turn = (saved.first_turn or restart.turn_id) if ours and restart else ""
        saved.own_prompt, self.unpausable = turn_id if ours and restart and restart.has_prompt else "", False
        if (
            ours and restart and restart.verdict and restart.reason != "max-tokens"
        ):  # to the daemon, it is the same turn
            saved.turns = remember(saved.turns, turn_id, self.turn, TURNS_KEPT)
            saved.running, saved.restart, self.step_began = turn_id, None, at
            if restart.verdict.command == "retry":
                self.applied(restart.verdict, at=at)
            self.save()
            return
        self.end_restart(at, "applied" if ours else "cancelled")
        saved.turns, saved.running = remember(saved.turns, turn_id, self.turn + 1, TURNS_KEPT), turn_id
        saved.stop, saved.refused_steps = None, min(1, saved.refused_steps)
        self.calls.forget()
        self.save()
        self.step_began, self._holding_works = at, True
        self.changed_files = False
        self._announced = self._has_gap = False  # the daemon may have pruned a session that was idle for long
        self.report(wire.TurnStart(**self.stamp(at), place=place))
        if saved.parent:
            self.report(wire.Message(**self.stamp(at), kind="task"))
        if not saved.transcript:
            self.report(wire.Gap(**self.stamp(at), lost=1))  # its usage can only be estimated


def _key(text: str) -> int:
    return digest(text, 6)
