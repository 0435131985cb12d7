"""One of Codex's threads, the root or a subagent, which is a session to the daemon."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from policies.events import Outcome
from policies.units import remember
from sidecar.days import now_ms
from sidecar.harnesses.codex.adapter import transcript
from sidecar.harnesses.codex.adapter.note import Note
from sidecar.harnesses.codex.lines import Line
from sidecar.host.gateway.bridge import Bridge, replace_file
from sidecar.protocol import wire

PROVIDER = "openai"
TURNS_KEPT = 64
MAX_CALLS = 1024
MAX_NOTICES = 8
FOLLOWED, RESTING = ".json", ".rest"
"""The endings of a thread's file. A gateway that starts takes up the followed ones."""


class Saved(Struct):
    """What outlasts the gateway."""

    id: str
    parent: str | None
    cwd: str = ""
    job: str = ""
    pid: int = 0
    transcript: str = ""
    offset: int = 0
    """The daemon has acknowledged the lines before it."""
    turns: dict[str, int] = {}
    """Our numbers for Codex's ids, the latest last."""
    running: str = ""
    """Codex's id of the running turn."""


@dataclass
class Call:
    tool: str
    outer: str
    started: int
    unchecked: bool = False
    asked_person: bool = False
    exit: int | None = None


class Thread:
    def __init__(self, bridge: Bridge, saved: Saved, file: Path) -> None:
        self.saved, self._bridge, self._file = saved, bridge, file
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
        self.woken = asyncio.Event()
        self._reading = asyncio.Lock()
        self._announced = self._has_gap = False
        self._holding_works = True
        self._step_began = self._text_chars = self._step_calls = 0

    @property
    def turn(self) -> int:
        return next(reversed(self.saved.turns.values()), 0)

    def stamp(self, at: int = 0, turn_id: str | None = None) -> dict[str, Any]:
        """The fields that all events have. The transcript knows only the wall clock, so that serves as both."""
        at, saved = at or now_ms(), self.saved
        stamp = {"session": saved.id, "turn": saved.turns.get(turn_id or "", self.turn), "at": at, "mono": at}
        if not self._announced:
            self._announced = True
            announcement = wire.Session(**stamp, workspace=saved.cwd, parent=saved.parent, job=saved.job)  # type: ignore[arg-type]
            self._bridge.describe(announcement)
            if not self._holding_works:
                announcement.abilities = sorted(self._bridge.traits.abilities - {"hold"})
            self.report(announcement)
        return stamp

    def announce_holding(self, *, works: bool) -> None:
        """The daemon stops a thread that cannot be held."""
        if works != self._holding_works:
            self._holding_works, self._announced = works, False

    def report(self, event: wire.Event) -> None:
        self._bridge.link.report(event)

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
            self._start_turn(note.turn_id, note.at)

    async def read(self, end: int | None = None) -> None:
        """Reports what is new in the transcript."""
        path = self.saved.transcript
        async with self._reading:
            end = min(end or 2**63, transcript.length_of(path)) if end != 0 else 0
            while self.offset < end and (
                lines := await asyncio.to_thread(transcript.read_lines, path, self.offset, end)
            ):
                self.heard_at = now_ms()
                for self.offset, line in lines:
                    if line:
                        self._take(line)

    def question_for(self, note: Note) -> wire.ToolCall:
        if len(self.calls) >= MAX_CALLS:
            self.close(next(iter(self.calls)), "ok", note.at)
        self.calls[note.call] = Call(note.tool, note.outer_call, note.at)
        return wire.ToolCall(
            **self.stamp(note.at),
            id=0,
            call=note.call,
            tool=note.tool,
            digest=note.digest,
            text=note.text,
            sizes=note.sizes,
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
                self.close(name, "refused" if call.asked_person else "ok" if call.tool == "Bash" else "error", at)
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

    def _start_turn(self, turn_id: str, at: int, place: int = 0) -> None:
        saved = self.saved
        if turn_id in saved.turns:
            return
        saved.turns, saved.running = remember(saved.turns, turn_id, self.turn + 1, TURNS_KEPT), turn_id
        self.save()
        self.stop, self._step_began, self._holding_works = None, at, True
        self._announced = self._has_gap = False  # the daemon may have pruned a session that was idle for long
        self.calls.clear()
        self.report(wire.TurnStart(**self.stamp(at), place=place))
        if saved.parent:
            self.report(wire.Message(**self.stamp(at), kind="task"))
        if not saved.transcript:
            self.report(wire.Gap(**self.stamp(at), lost=1))  # its usage is nowhere to be had

    def _take(self, line: Line) -> None:
        payload, at = line.payload, line.at
        match line.kind:
            case "task_started" if payload.turn_id:
                self._start_turn(payload.turn_id, at, self.offset)
            case "task_complete":
                reason = "completed" if not payload.error else "max-tokens" if payload.error.is_cutoff else "error"
                self.end_turn(reason, at, payload.turn_id, self.offset)
            case "turn_aborted":
                self.end_turn("aborted", at, payload.turn_id, self.offset)
            case "token_usage_record":
                self._charge(line)
            case "compacted":
                self.report(wire.Compaction(**self.stamp(at), place=self.offset))
            case "item_completed" if item := payload.item:
                self._text_chars += item.text_chars if item.type == "AgentMessage" else 0
                if call := self.calls.get(item.id):
                    call.exit = item.exit_code
                if item.status == "declined":
                    self.close(item.id, "refused", at)
            case "function_call" | "custom_tool_call":
                self._step_calls += 1
            case "function_call_output" | "custom_tool_call_output":
                self._step_calls = max(0, self._step_calls - 1)
                if not self._step_calls:
                    self._end_step(at)

    def _end_step(self, at: int) -> None:
        """A tool that fails has no PostToolUse. Only a shell command goes on past its step."""
        self._step_began, self.stepping = at, bool(self.saved.running)
        for name, call in list(self.calls.items()):
            if call.tool != "Bash" and call.started <= at:
                self.close(name, "refused" if call.asked_person else "error", at)

    def _charge(self, line: Line) -> None:
        if not (usage := line.payload.usage):
            return
        done = wire.ModelDone(
            **self.stamp(line.at, line.payload.turn_id),
            place=self.offset,
            model=line.payload.model or self.model,
            provider=PROVIDER,
            ms=max(0, line.at - (self._step_began or line.at)),
            input=usage.uncached,
            output=usage.output_tokens,
            cache_read=usage.cached_input_tokens,
            cache_write=usage.cache_write_input_tokens,
            text_chars=self._text_chars,
        )
        self._step_began, self._text_chars = line.at, 0
        self.report(done)
