"""Turns one agent's prompts, replies and calls into events, for a log that does not say where its turns end."""

from typing import Any

import msgspec

from sidecar.harnesses.log_reader import OWN_DENIAL, Item, Reply, Tools, place_of
from sidecar.host.clients.notes import describe_call, describe_output
from sidecar.host.gateway.command_hooks.estimate import context_of
from sidecar.protocol import wire


class LoggedAgent:
    """Appends to `events`. A turn lasts until its last reply or result, and is whole if that reply made no call."""

    def __init__(
        self, events: list[Item], tools: Tools, session: str, parent: str | None, cwd: str, at: int, turn: int = 0
    ) -> None:
        self.turn, self.cwd, self.running = turn, cwd, False
        self.ending = "interrupted"
        """The reason that the running turn gets if nothing follows."""
        self.model, self.context = "", 0
        """Those of its latest step."""
        self._events, self._tools, self._session, self._parent = events, tools, session, parent
        self._active = at
        self._calls: dict[str, int] = {}
        self._emit(wire.Session, at, parent=parent, **place_of(cwd))

    def start(self, at: int) -> None:
        self.end()
        self.turn, self.running, self.ending, self._active = self.turn + 1, True, "interrupted", at
        self._emit(wire.TurnStart, at)
        self._emit(wire.Message, at, kind="task" if self._parent else "person")

    def end(self, reason: str = "", at: int = 0) -> None:
        if self.running:
            self._emit(wire.TurnEnd, at or self._active, reason=reason or self.ending)
        self.running = False
        self._calls.clear()

    def reply(self, reply_id: str, at: int, model: str, provider: str, **fields: Any) -> None:
        """Adds a request. One with a `purpose` is no step."""
        if not self.running:
            self.start(at)
        route: dict[str, Any] = {"model": model, "provider": provider}
        step = None
        if not fields.get("purpose"):
            self.ending, self.model, self.context = "completed", model, context_of(fields)
            step = wire.Step(**self._stamp(self._active), id=0, **route) if self._tools is not None else None
        fields.setdefault("ms", max(0, at - self._active))
        self._events.append(Reply(reply_id, wire.ModelDone(**self._stamp(at), **route, **fields), step))
        self._active = at

    def call(self, call: str, at: int, tool: str, arguments: Any, own: dict[str, Any] | None = None) -> None:
        """Adds a call. `own` has the fields that the harness's dialect derives itself."""
        described: dict[str, Any] = {"digest": 0}
        if self._tools is not None:
            fields = self._tools.get(tool)
            described = describe_call(tool, arguments, msgspec.structs.asdict(fields) if fields else None) | (own or {})
        self._calls[call], self.ending = at, "interrupted"
        self._emit(wire.ToolCall, at, id=0, call=call, tool=tool, cwd=self.cwd, **described)

    def result(self, call: str, at: int, outcome: str, output: str, exit_code: int | None) -> None:
        if (started := self._calls.pop(call, None)) is None:
            return
        if outcome != "ok" and OWN_DENIAL.search(output.encode(errors="replace")):
            outcome = "denied"
        described = {} if self._tools is None else describe_output(output)
        timing = {"started": started, "ms": max(0, at - started)}
        self._emit(wire.ToolDone, at, call=call, outcome=outcome, exit=exit_code or 0, **timing, **described)
        self._active = at

    def compacted(self, at: int) -> None:
        self._emit(wire.Compaction, at)

    def _stamp(self, at: int) -> dict[str, Any]:
        return {"session": self._session, "turn": self.turn, "at": at, "mono": at}

    def _emit(self, kind: type[wire.Event], at: int, /, **fields: Any) -> None:
        self._events.append(kind(**self._stamp(at), **fields))
