"""Turns the sessions in opencode's database into the events that its plugin would have sent."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.json import Decoder

from sidecar.harnesses.log_database import DatabaseReader, Select
from sidecar.harnesses.log_lines import Lines, LogError, decode
from sidecar.harnesses.log_reader import OWN_DENIAL, SessionLog, Tools, Transcript, place_of
from sidecar.host.clients.notes import describe_patch
from sidecar.protocol import digests, wire

FINISHES = {"length": "max-tokens", "tool-calls": "tool-calls"}
ENDINGS = {"max-tokens": "max-tokens", "stop": "completed"}
STEP_TOKENS = 10_000
"""Of opencode's own instructions, for a first step that broke off."""

_REFUSED = re.compile(r"The user (rejected permission|has specified a rule|dismissed)")


class Time(Struct, frozen=True):
    created: wire.Millis = 0
    completed: wire.Millis = 0
    start: wire.Millis = 0
    end: wire.Millis = 0


class Tokens(Struct):
    """`input` leaves out the cache, and `output` the reasoning."""

    input: wire.Count
    output: wire.Count
    reasoning: wire.Count
    cache: dict[str, wire.Count]


class State(Struct):
    status: str
    input: dict[str, Any] = {}
    output: str = ""
    error: str = ""
    metadata: dict[str, Any] = {}
    time: Time = Time()


class Part(Struct, rename={"call": "callID"}):
    type: str
    text: str = ""
    synthetic: bool = False
    ignored: bool = False
    tool: wire.Name = ""
    call: wire.Name = ""
    state: State | None = None
    tokens: Tokens | None = None
    cost: float = 0
    reason: str = ""


class Message(Struct, rename={"model": "modelID", "provider": "providerID"}):
    role: str
    time: Time
    agent: str = ""
    model: wire.Name = ""
    provider: wire.Name = ""
    error: dict[str, Any] | None = None


_LINE = Decoder(tuple[Message, list[Part]])
_HEAD = Decoder(tuple[str | None, str, int])


class _Transcript(Transcript):
    """A turn begins with its first reply, so that a message which asks no model makes none."""

    def __init__(self, log: "_Log", tools: Tools) -> None:
        self.events = []
        self._log, self._tools = log, tools
        self._turn = self._at = 0
        self._kind = self._ending = ""
        self._running, self._copying = False, True
        self._context = {"input": STEP_TOKENS}

    def read(self, line: bytes) -> None:
        message, parts = decode(_LINE, line)
        self._copying &= message.time.created < self._log.created  # a fork begins with copies of older messages
        if self._copying:
            return
        if message.role == "assistant":
            self._reply(message, parts)
        elif any(not (part.synthetic or part.ignored or part.type == "compaction") for part in parts):
            self._end("aborted")
            self._kind = "task" if self._log.parent else "person"
        elif self._ending == "max-tokens" or (self._ending and any(part.type == "compaction" for part in parts)):
            self._end("aborted")

    def close(self) -> None:
        self._end("interrupted")

    def _end(self, otherwise: str) -> None:
        if self._running:
            self._emit(wire.TurnEnd, self._at, reason=self._ending or otherwise)
        self._running, self._ending = False, ""

    def _reply(self, message: Message, parts: list[Part]) -> None:
        began, kinds = message.time.created, {part.type for part in parts}
        if not self._running:
            if not self._turn:
                self._emit(wire.Session, began, parent=self._log.parent, **place_of(self._log.directory))
            self._running, self._turn = True, self._turn + 1
            self._emit(wire.TurnStart, began)
        if self._kind:
            self._emit(wire.Message, began, kind=self._kind)
        calls = [(part, part.state) for part in parts if part.state and part.state.time.start]
        self._kind, self._at = "", max(began, message.time.completed, *(state.time.end for _, state in calls))
        asked = {"model": message.model, "provider": message.provider}
        if "step-start" in kinds and self._tools is not None:
            self._emit(wire.Step, began, id=0, **asked)
        for part, state in calls:
            self._call(part, state)
        answered = max(began, min((state.time.start for _, state in calls), default=self._at))
        text = "".join(part.text for part in parts if part.type == "text").strip()
        purpose = "compaction" if message.agent == "compaction" else None
        done = asked | {"purpose": purpose, "ms": answered - began, "text_chars": len(text)}
        self._ending = ""
        for part in parts:
            if used := part.tokens:
                read, written = used.cache.get("read", 0), used.cache.get("write", 0)
                counts = {"input": used.input, "output": used.output + used.reasoning}
                counts |= {"cache_read": read, "cache_write": written, "stated_cost": max(0, round(part.cost * 1e9))}
                finish = FINISHES.get(part.reason, "stop")
                self._emit(wire.ModelDone, self._at, finish=finish, **done, **counts)
                self._context, self._ending = {"cache_read": used.input + read + written}, ENDINGS.get(finish, "")
        if message.error:
            self._ending = "aborted" if message.error.get("name") == "MessageAbortedError" else "error"
            if "step-start" in kinds and "step-finish" not in kinds:
                counts = self._context | {"output": len(text) // 4}
                self._emit(wire.ModelDone, self._at, finish=self._ending, estimated=True, **done, **counts)
        elif purpose:
            self._emit(wire.Compaction, self._at)

    def _call(self, part: Part, state: State) -> None:
        described: dict[str, Any] = {"digest": 0}
        if self._tools is not None:
            described = digests.describe_call(part.tool, state.input, self._tools.get(part.tool))._asdict()
            if part.tool == "apply_patch":
                described |= describe_patch(str(state.input.get("patchText")))
        start, text = state.time.start, state.output or state.error
        self._emit(wire.ToolCall, start, id=0, call=part.call, tool=part.tool, cwd=self._log.directory, **described)
        if state.status not in ("completed", "error"):
            return
        failure = (
            "denied" if OWN_DENIAL.search(state.error.encode()) else "refused" if _REFUSED.match(text) else "error"
        )
        status = state.metadata.get("exit", 0) if part.tool == "bash" else 0
        result: dict[str, Any] = {"started": start, "ms": max(0, state.time.end - start)}
        result |= {"exit": status % 256 if isinstance(status, int) else 128, "empty": text in ("", "(no output)")}
        if self._tools is not None:
            result |= {"digest": digests.digest(text), "size": len(text.encode())}
        outcome = "ok" if state.status == "completed" else failure
        self._emit(wire.ToolDone, max(start, state.time.end), call=part.call, outcome=outcome, **result)

    def _emit(self, kind: type[wire.Event], at: int, /, **fields: Any) -> None:
        self.events.append(kind(session=self._log.session, turn=self._turn, at=at, mono=at, **fields))


class _Log(SessionLog):
    def __init__(self, path: Path, lines: Lines) -> None:
        super().__init__(path, lines)
        try:
            self.parent, self.directory, self.created = _HEAD.decode(next(iter(lines), b""))
        except msgspec.DecodeError:
            raise LogError("not a session of opencode") from None
        self.session, self.order = path.name, (self.created,)

    def transcript(self, tools: Tools, state: str) -> Transcript:
        return _Transcript(self, tools)


class OpencodeLogReader(DatabaseReader):
    title = "opencode"
    variable = "XDG_DATA_HOME"
    folders = ("opencode",)
    file_names = "opencode.db"
    log = _Log
    sessions = """
        SELECT id, (SELECT count(*) FROM message WHERE session_id = s.id), max(time_updated, coalesce(
            (SELECT time_updated FROM message WHERE session_id = s.id ORDER BY time_created DESC LIMIT 1), 0))
        FROM session s"""

    def lines_of(self, select: Select, session: str) -> Iterator[bytes]:
        """Yields the session's head, and then each message with its parts, in the order in which they were added."""
        heads = select("SELECT json_array(parent_id, directory, time_created) FROM session WHERE id = ?", session)
        yield from (head for (head,) in heads)
        for (row,) in select("SELECT rowid FROM message WHERE session_id = ? ORDER BY rowid", session):
            for name, message in select("SELECT id, data FROM message WHERE rowid = ?", row):
                parts = select("SELECT data FROM part WHERE message_id = ? ORDER BY id", name.decode(errors="replace"))
                yield b"[%s,[%s]]" % (message, b",".join(part for (part,) in parts))
