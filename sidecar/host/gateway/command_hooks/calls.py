"""Keeps an agent's tool calls from their first hook to their outcome, and notes those that ran with no hook."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from policies.events import Outcome
from policies.units import digest
from sidecar.host.gateway.adapter import Adapter
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.host.gateway.command_hooks.saved import Call, Saved
from sidecar.protocol import wire

MAX_CALLS = 1024
OUTCOMES_KEPT = 128
CALL_IDS_KEPT = 64


class Calls(Mapping[str, Call]):
    """The open calls of one thread, by id. `stamp` gives an event's common fields, for a time and a turn's id."""

    def __init__(self, adapter: Adapter, saved: Saved, stamp: Callable[[int, str], dict[str, Any]]) -> None:
        self._adapter, self._saved, self._stamp, self._open = adapter, saved, stamp, saved.calls

    def __getitem__(self, name: str) -> Call:
        return self._open[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._open)

    def __len__(self) -> int:
        return len(self._open)

    def begin(self, note: Note) -> wire.ToolCall:
        """Opens the call of a `PreToolUse` hook, and returns the question about it."""
        saved = self._saved
        saved.hooked = [*saved.hooked[1 - CALL_IDS_KEPT :], note.call]
        saved.unhooked = [name for name in saved.unhooked if name != note.call]
        return self._add(note)

    def begin_unasked(self, note: Note) -> Call:
        """Opens and reports the call of a `PreToolUse` hook that gets no verdict."""
        return self._report_unasked(self.begin(note))

    def begin_late(self, note: Note) -> Call:
        """Opens and reports a call of which only the `PostToolUse` hook is heard."""
        return self._report_unasked(self._add(note))

    def expect_hook(self, name: str) -> None:
        """Notes a call that is in the log. Unless its first hook is heard, the turn's record will be marked as short.

        Its last hook is not enough: the daemon takes that report for a copy if it has denied the call.
        """
        saved = self._saved
        if name not in saved.hooked and name not in saved.unhooked:
            saved.unhooked = [*saved.unhooked[1 - CALL_IDS_KEPT :], name]

    def latest(self) -> Call | None:
        return next(reversed(self._open.values()), None)

    def to_approve(self, note: Note) -> Call | None:
        """Returns the call that a `PermissionRequest` is about. That hook may name only the tool."""
        named = {name: call for name, call in self._open.items() if call.tool == note.tool}
        return named.get(note.call) or next(reversed(named.values()), None)

    def deny(self, name: str, at: int) -> None:
        """Closes a call as denied. It runs all the same if its hook is killed, and then needs to be heard of anew."""
        self._saved.hooked = [each for each in self._saved.hooked if each != name]
        self.close(name, "denied", at)

    def close(self, name: str, outcome: Outcome, at: int, **result: Any) -> None:
        if not (call := self._open.pop(name, None)):
            return
        if outcome in ("ok", "error") and not call.asked_person:  # or its time would include the person's
            result |= {"started": call.started, "ms": max(0, at - call.started)}
        result |= {"exit": call.exit or 0, "unchecked": call.unchecked}
        done = wire.ToolDone(**self._stamp(at, call.turn_id), call=name, outcome=outcome, **result)
        self._saved.outcomes = [*self._saved.outcomes[1 - OUTCOMES_KEPT :], done]
        self._adapter.link.report(done)
        self.close(call.outer, outcome, at, digest=result.get("digest", 0))

    def close_turn(self, turn_id: str, at: int) -> None:
        for name, call in list(self._open.items()):
            if call.turn_id == turn_id:
                self.close(name, call.last_outcome, at)

    def forget(self) -> None:
        self._open.clear()
        self._saved.unhooked = []

    def _add(self, note: Note) -> wire.ToolCall:
        if len(self) >= MAX_CALLS:
            self.close(next(iter(self._open)), "ok", note.at)
        tool = self._adapter.traits.tools.get(note.tool)
        is_shell = bool(tool and tool.kind == "shell")
        self._open[note.call] = Call(note.tool, note.outer_call, note.at, is_shell, note.turn_id)
        return wire.ToolCall(
            **self._stamp(note.at, note.turn_id),
            key=digest(note.call, 6),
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
            losses=note.losses,
        )

    def _report_unasked(self, question: wire.ToolCall) -> Call:
        """Reports a question as one that needs no answer. The daemon drops it if it knows the call."""
        self._adapter.link.report(msgspec.structs.replace(question, expired=True))
        return self._open[question.call]
