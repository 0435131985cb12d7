"""The state of one agent, the root or a subagent, which is a session to the daemon: its turns and open calls."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec
import psutil
from msgspec import Meta, Struct

from policies.events import Outcome, Scalar
from policies.units import remember
from sidecar.days import now_ms
from sidecar.host.clients.notes import Dialect
from sidecar.host.gateway.adapter import Adapter, replace_file
from sidecar.protocol import wire

TURNS_KEPT = 64
MAX_CALLS = 1024
MAX_NOTICES = 8
FOLLOWED, RESTING = ".json", ".rest"
"""The endings of a thread's file. A gateway that starts takes up the followed ones."""


Id = Annotated[str, Meta(min_length=1, max_length=100)]


class Note(Struct, kw_only=True):
    """One hook, as `notes.note_of` reduces it."""

    event: str
    """UserPromptSubmit, PreToolUse, PostToolUse, PermissionRequest, SubagentStart, SubagentStop, Stop or Interrupt."""
    at: wire.Millis
    thread: Id
    root: Id
    turn_id: wire.Name
    cwd: wire.Directory
    model: wire.Name
    transcript: wire.Directory
    offset: wire.Number
    """The transcript's length when the hook ran."""
    call: wire.Name
    outer_call: wire.Name
    """The shell call through which a patch was sent."""
    tool: wire.Name
    digest: wire.Number = 0
    text: dict[str, Scalar] = {}
    sizes: dict[str, wire.Count | None] = {}
    shell: dict[str, str] | None = None
    salt: wire.Name = ""
    size: wire.Count = 0
    empty: bool = False
    pid: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    job: wire.Name = ""
    denied: bool = False
    """Nobody answered the hook, and it denied the call by itself."""
    kept: bool = False
    """The gateway heard the hook, and only the daemon's answer was missing."""


@dataclass
class Program:
    """A harness's process that has run a hook."""

    process: psutil.Process | None
    """None unless it was seen to be the parent of our hook."""
    stop: wire.Command | None = None
    """Why the whole process was told to end."""


class Saved(Struct):
    """The part of a thread's state that is kept in a file, for the next gateway."""

    id: str
    parent: str | None
    cwd: str = ""
    job: str = ""
    pid: int = 0
    transcript: str = ""
    offset: int = 0
    """The daemon has acknowledged the lines before it."""
    turns: dict[str, int] = {}
    """Our numbers for the harness's ids, the latest last."""
    running: str = ""
    """The harness's id of the running turn."""


@dataclass
class Call:
    tool: str
    outer: str
    started: int
    is_shell: bool
    unchecked: bool = False
    asked_person: bool = False
    exit: int | None = None


class Thread(ABC):
    """A harness's subclass adds what its hooks cannot do: reading usage, and ending a turn."""

    dialect: ClassVar[Dialect]
    provider = ""

    def __init__(self, adapter: Adapter, saved: Saved, file: Path) -> None:
        self.saved, self._adapter, self._file = saved, adapter, file
        self.offset = saved.offset
        self.calls: dict[str, Call] = {}
        self.notices: list[wire.Command] = []
        self.stop: wire.Command | None = None
        """What ends the running turn, or ended the last."""
        self.model, self.heard_at = "", now_ms()
        self.stepping = False
        """A model step has begun that the daemon has not been asked about."""
        self.due_hold: wire.Command | None = None
        """The answer to a step that was under way, which no call has been held to yet."""
        self.held_hooks = 0
        self.woken, self.reading = asyncio.Event(), asyncio.Lock()
        self._announced = self._has_gap = False
        self._holding_works = True
        self.step_began = 0

    @abstractmethod
    async def read(self, end: int | None = None) -> None:
        """Reports what the harness has logged since `offset`, up to `end`, and moves `offset` past it."""

    @abstractmethod
    async def interrupt(self, program: Program) -> bool:
        """Ends the running turn from outside. Returns whether that worked."""

    @classmethod
    def parent_of(cls, note: Note) -> str:
        """Returns the thread that started a subagent."""
        return note.root

    async def await_result(self, note: Note) -> None:
        """Waits for whatever a call's `PostToolUse` hook does not say of its result."""
        return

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
            if not self._holding_works:
                announcement.abilities = sorted(self._adapter.traits.abilities - {"hold"})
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
        if (saved.cwd, saved.job, saved.pid, saved.transcript) != (note.cwd, note.job, note.pid, note.transcript):
            if not saved.transcript:
                self.offset = saved.offset = note.offset  # what came before is past work, or a fork's inheritance
            saved.cwd, saved.job, saved.pid, saved.transcript = note.cwd, note.job, note.pid, note.transcript
            self._announced = False
            self.save()
        await self.read(note.offset)
        if note.turn_id:
            self.start_turn(note.turn_id, note.at)

    def step(self) -> wire.Step:
        return wire.Step(**self.stamp(), id=0, model=self.model, provider=self.provider)

    def question_for(self, note: Note) -> wire.ToolCall:
        if len(self.calls) >= MAX_CALLS:
            self.close(next(iter(self.calls)), "ok", note.at)
        tool = self._adapter.traits.tools.get(note.tool)
        self.calls[note.call] = Call(note.tool, note.outer_call, note.at, bool(tool and tool.kind == "shell"))
        return wire.ToolCall(
            **self.stamp(note.at),
            id=0,
            call=note.call,
            tool=note.tool,
            digest=note.digest,
            text=note.text,
            sizes=note.sizes,
            shell=note.shell,
            salt=note.salt,
            cwd=note.cwd,
            nested=bool(note.outer_call),
        )

    def close(self, name: str, outcome: Outcome, at: int, **result: Any) -> None:
        if not (call := self.calls.pop(name, None)):
            return
        if outcome in ("ok", "error") and not call.asked_person:  # or its time would include the person's
            result |= {"started": call.started, "ms": max(0, at - call.started)}
        result |= {"exit": call.exit or 0, "unchecked": call.unchecked}
        self.report(wire.ToolDone(**self.stamp(at), call=name, outcome=outcome, **result))
        self.close(call.outer, outcome, at, digest=result.get("digest", 0))

    def end_turn(self, reason: str, at: int, turn_id: str | None = None, place: int = 0) -> None:
        turn_id = turn_id or self.saved.running
        if turn_id == self.saved.running:
            for name, call in list(self.calls.items()):  # a command that nobody waited for has no PostToolUse
                self.close(name, "refused" if call.asked_person else "ok" if call.is_shell else "error", at)
            self.settle_hold("cancelled")
            self.saved.running, self.stepping = "", False
            reason = "stopped" if self.stop else reason
        if turn_id in self.saved.turns:
            self.report(wire.TurnEnd(**self.stamp(at, turn_id), reason=reason, place=place))

    def mark_gap(self, at: int = 0) -> None:
        if not self._has_gap:
            self._has_gap = True
            self.report(wire.Gap(**self.stamp(at)))

    def applied(self, command: wire.Command, status: str = "applied") -> None:
        if command.decisions:
            self.report(
                wire.Applied(**self.stamp(), command=command.command, decisions=command.decisions, status=status)
            )

    def settle_hold(self, status: str) -> None:
        if self.due_hold:
            self.applied(self.due_hold, status)
        self.due_hold = None

    def notify(self, notice: wire.Command) -> None:
        self.notices.append(notice)
        if len(self.notices) > MAX_NOTICES:
            self.applied(self.notices.pop(0), "cancelled")

    def start_turn(self, turn_id: str, at: int, place: int = 0) -> None:
        saved = self.saved
        if turn_id in saved.turns:
            return
        saved.turns, saved.running = remember(saved.turns, turn_id, self.turn + 1, TURNS_KEPT), turn_id
        self.save()
        self.stop, self.step_began, self._holding_works = None, at, True
        self._announced = self._has_gap = False  # the daemon may have pruned a session that was idle for long
        self.calls.clear()
        self.report(wire.TurnStart(**self.stamp(at), place=place))
        if saved.parent:
            self.report(wire.Message(**self.stamp(at), kind="task"))
        if not saved.transcript:
            self.report(wire.Gap(**self.stamp(at), lost=1))  # its usage is nowhere to be had
