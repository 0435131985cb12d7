"""Turns one thread's transcript into events, including those that come from hooks in live work."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from sidecar.harnesses.codex.logs import calls, entries, scripts
from sidecar.harnesses.codex.logs.entries import Usage
from sidecar.harnesses.codex.logs.polls import Polls
from sidecar.harnesses.codex.logs.title import estimate_title
from sidecar.harnesses.log_lines import Lines
from sidecar.harnesses.log_reader import Rewind, Tools, Transcript, place_of
from sidecar.protocol import wire

PROVIDER = "openai"
COPYING_MS = 500
"""A fork or a subagent copies its original's lines in one go, under old or new times. A pause this long ends them."""


class _State(Struct, array_like=True):
    """What has to be known to read on from the start of a turn."""

    turn: int = 0
    model: str = ""
    total: Usage | None = None
    has_records: bool = False
    """It has `token_usage_record` lines, which the running totals then only repeat."""
    has_bounds: bool = False
    """It has `task_started` lines. In older versions a person's message begins a turn."""
    provider: str = ""
    tier: str = ""
    has_message: bool = False
    """It has a `UserMessage` item. The first one brings the request for a title."""


_STATE = Decoder(_State)


class CodexTranscript(Transcript):
    def __init__(self, header: entries.Header, began: int, lines: Lines, tools: Tools, state: str) -> None:
        self.events = []
        self._header, self._lines, self._tools, self._parent = header, lines, tools, header.parent
        self._state = _STATE.decode(state or "[]")
        self._created = self._at = self._active = self._step_began = began
        self._cwd = header.cwd
        self._inherits = bool(header.forked_from_id or self._parent) and not state
        self._running = self._answered = self._title_due = self._has_windows = False
        self._context_tokens = 0
        self._text_chars = self._searches = 0
        self._calls: dict[str, tuple[str, int]] = {}
        self._items: dict[str, entries.Item] = {}
        self._scripts: dict[str, tuple[entries.Call, int, int]] = {}
        """The running ones, each with its start and the count of `_inner_calls` then."""
        self._inner_calls, self._polls = 0, Polls()
        self._announce()

    def read(self, line: bytes) -> None:
        if not (entry := entries.decode_line(line)):
            return
        if entry.ordinal is not None and entry.ordinal < (self._header.subagent_history_start_ordinal or 0):
            return
        if self._inherits and entry.at - max(self._at, self._created) >= COPYING_MS:
            self._inherits = False
        self._at = entry.at
        if entry.data and (handle := _HANDLERS.get(type(entry.data))):
            handle(self, entry.data)

    def close(self) -> None:
        self._end_unbounded("interrupted")

    def _emit(self, kind: type[wire.Event], at: int = 0, /, **fields: Any) -> None:
        at = at or self._at
        self.events.append(kind(session=self._header.id, turn=self._state.turn, at=at, mono=at, **fields))

    def _announce(self) -> None:
        self._emit(wire.Session, self._created, parent=self._parent, **place_of(self._header.cwd))

    def _another_header(self, header: entries.Header) -> None:
        """Recognises a fork of an older version, which does not name its original but copies its first line."""
        self._inherits = self._inherits or (header.id != self._header.id and not self._state.turn)

    def _start_task(self, data: entries.TurnStart) -> None:
        self._start()
        if data.trigger == "goal":
            self._emit(wire.Message, kind="goal")
        self._state.has_bounds = True

    def _user_message(self, _: entries.Part) -> None:
        if not self._state.has_bounds:
            self._start()
        self._emit(wire.Message, kind="task" if self._parent else "person")

    def _start(self, *, mark: bool = True) -> None:
        self._end_unbounded("aborted")
        if mark and not self._inherits:
            self.events.append(self._lines.mark(encode(self._state).decode()))
        self._state.turn += 1
        self._running, self._answered, self._active, self._step_began = True, False, self._at, self._at
        self._emit(wire.TurnStart)

    def _complete(self, data: entries.TurnEnd) -> None:
        self._end(data.reason, self._at)

    def _end_unbounded(self, otherwise: str) -> None:
        self._end("completed" if self._answered and not self._state.has_bounds else otherwise, self._active)

    def _end(self, reason: str, at: int) -> None:
        if self._running and self._title_due:
            title = estimate_title(self._header, self._state.model, self._context_tokens, has_windows=self._has_windows)
            self._emit(wire.ModelDone, at, provider=self._route()["provider"], **title)
        if self._running:
            self._emit(wire.TurnEnd, at, reason=reason)
        self._running = self._title_due = False
        self._calls.clear()
        self._items.clear()
        self._scripts.clear()

    def _context(self, data: entries.Context) -> None:
        self._state.model, self._cwd = data.model or self._state.model, data.cwd or self._cwd

    def _count(self, data: entries.TokenCount) -> None:
        """Charges a request from the running total. The line is repeated, so only a changed total counts."""
        state, before = self._state, self._state.total
        self._has_windows |= self._title_due and b'"used_percent":' in bytes(data.rate_limits)
        if state.has_records or not (data.info and (total := data.info.total_token_usage)) or total == before:
            return
        state.total = total
        if self._inherits:
            state.turn, self._running, self._text_chars, self._searches = 0, False, 0, 0
            self.events.append(Rewind())
            self._announce()
        else:
            self._charge(data.info.last_token_usage or _since(before or Usage(), total), state.model)

    def _record(self, data: entries.UsageRecord) -> None:
        self._state.has_records, self._inherits = True, False
        if not self._header.reviews_approvals:
            self._charge(data.usage, data.model or self._state.model)

    def _approval_review(self, data: entries.RawResponse) -> None:
        """Charges a request of the automatic reviewer. Its own transcript repeats it, and is left out."""
        if data.guardian and data.token_usage and not self._inherits:
            model = data.guardian.model or self._state.model
            self._emit(wire.ModelDone, model=model, purpose="review", **self._route(), **data.token_usage.counts())

    def _settings(self, data: entries.SettingsApplied) -> None:
        state, settings = self._state, data.thread_settings
        state.provider, state.tier = settings.model_provider_id or state.provider, settings.service_tier or ""

    def _search(self, call: entries.WebCall) -> None:
        self._searches += call.is_search

    def _route(self) -> dict[str, str]:
        return {"provider": self._state.provider or self._header.model_provider or PROVIDER, "tier": self._state.tier}

    def _charge(self, usage: Usage, model: str) -> None:
        if not self._running:
            self._start(mark=False)
        route, self._context_tokens = self._route(), usage.input_tokens + usage.output_tokens
        if self._tools is not None:
            self._emit(wire.Step, self._step_began, id=0, model=model, provider=route["provider"])
        self._emit(
            wire.ModelDone,
            model=model,
            **route,
            ms=max(0, self._at - self._step_began),
            **usage.counts(),
            text_chars=self._text_chars,
            searches=self._searches,
            after_wait=self._polls.take(),
        )
        self._step_began, self._active, self._text_chars, self._searches = self._at, self._at, 0, 0

    def _say(self, data: entries.Text) -> None:
        self._answered, self._text_chars = True, self._text_chars + len(data.message.strip())

    def _compact(self, _: entries.Part) -> None:
        self._emit(wire.Compaction)

    def _call(self, call: entries.Call) -> None:
        self._answered = False
        self._polls.called(call, self._at)
        if self._running and (tool := calls.tool_of(call)):
            self._open(call.call_id, tool, call, self._at)
        elif self._running and call.name == calls.SCRIPT:
            self._scripts[call.call_id] = (call, self._at, self._inner_calls)

    def _output(self, data: entries.Output) -> None:
        self._step_began = self._active = self._at
        self._polls.returned(data.call_id, self._at)
        if opened := self._calls.get(data.call_id):
            self._close(data.call_id, calls.outcome_of(opened[0], data.output), data.output)
        elif data.call_id in self._scripts:
            self._end_script(*self._scripts.pop(data.call_id), data.output)

    def _end_script(self, script: entries.Call, began: int, inner_calls: int, output: Raw) -> None:
        """Lets a script stand for calls that left no item: one that was denied, or any in an older version."""
        if calls.was_blocked(output):
            self._open(script.call_id, calls.SCRIPT, script, self._at)
            self._close(script.call_id, "denied", output)
        elif inner_calls == self._inner_calls and (call := scripts.as_call(script, output)):
            self._open(script.call_id, *call, began)
            self._close(script.call_id, "error" if scripts.failed(output) else "ok", output)

    def _item(self, data: entries.Completed) -> None:
        item = data.item
        if item.type == "UserMessage":
            self._emit(wire.Message, kind="task" if self._parent else "person")
            self._title_due |= self._header.gets_title and not self._state.has_message
            self._state.has_message = True
        elif item.type == "AgentMessage" and self._tools is not None:
            self._text_chars += item.text_chars
        elif item.id in self._calls:
            self._items[item.id] = entries.Item(status=item.status, exit_code=item.exit_code)
        elif self._running and item.id.startswith("exec-") and (tool := calls.ITEM_TOOLS.get(item.type)):
            self._inner_calls += 1
            self._open(item.id, tool, item, min(data.started_at_ms or self._at, self._at))
            self._items[item.id] = item
            self._close(item.id, "ok", item.aggregated_output)

    def _open(self, call: str, tool: str, source: entries.Call | entries.Item, at: int) -> None:
        described = {"digest": 0} if self._tools is None else calls.describe(tool, source, self._tools.get(tool))
        self._calls[call] = (tool, at)
        self._emit(wire.ToolCall, at, id=0, call=call, tool=tool, cwd=self._cwd, **described)

    def _close(self, call: str, outcome: str, output: Raw) -> None:
        result = {} if self._tools is None else calls.describe_result(output)
        tool, started = self._calls.pop(call)
        if item := self._items.pop(call, None):
            result["exit"] = item.exit_code or 0
            failed = item.status == "failed" and tool != "Bash"
            outcome = "refused" if item.status == "declined" else "error" if failed else outcome
        self._emit(wire.ToolDone, call=call, outcome=outcome, started=started, ms=max(0, self._at - started), **result)


def _since(before: Usage, total: Usage) -> Usage:
    return Usage(*(max(0, getattr(total, name) - getattr(before, name)) for name in Usage.__struct_fields__))


_HANDLERS: dict[type[entries.Part], Callable[[CodexTranscript, Any], None]] = {
    entries.Header: CodexTranscript._another_header,
    entries.Context: CodexTranscript._context,
    entries.TurnStart: CodexTranscript._start_task,
    entries.TurnEnd: CodexTranscript._complete,
    entries.UserMessage: CodexTranscript._user_message,
    entries.Text: CodexTranscript._say,
    entries.TokenCount: CodexTranscript._count,
    entries.UsageRecord: CodexTranscript._record,
    entries.RawResponse: CodexTranscript._approval_review,
    entries.SettingsApplied: CodexTranscript._settings,
    entries.WebCall: CodexTranscript._search,
    entries.Compacted: CodexTranscript._compact,
    entries.Call: CodexTranscript._call,
    entries.Output: CodexTranscript._output,
    entries.Completed: CodexTranscript._item,
}
