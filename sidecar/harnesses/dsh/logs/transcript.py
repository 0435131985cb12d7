"""Turns one session's log into the events that the bridge would have sent. The twin of bridge/src/hooks/."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.json import Decoder, encode

from policies.events import Outcome
from sidecar.harnesses.dsh.logs import entries, usage
from sidecar.harnesses.log_lines import FAULTS, Lines, decode
from sidecar.harnesses.log_reader import OWN_DENIAL, Rewind, Tools, Transcript, place_of
from sidecar.protocol import wire
from sidecar.protocol.digests import NAME_CHARS, describe_call, describe_result, digest

STOP_CODE = "SIDECAR_STOP"
OWN_RETRY = "dsh-sidecar"
FOLLOWUP_SOURCE = "cordis-host-runner"
MESSAGE_KINDS = {"user": "person", "user-question-reply": "person", "schedule": "schedule", "goal": "goal"}
NOT_RUN: dict[str, Outcome] = {
    "SIDECAR_DENY": "denied",
    "ABORTED_BEFORE_DISPATCH": "refused",
    "TOOL_NOT_STARTED": "refused",
    "TOOL_OUTCOME_UNKNOWN": "refused",
}

_ENTRY = Decoder(entries.Entry)
_ANY: Decoder[Any] = Decoder()
_STATE = Decoder(tuple[entries.Source, entries.Tokens])


@dataclass(slots=True)
class _OpenCall:
    """A tool call whose result is still to come."""

    started: int
    escalates: bool
    """It asks for approval from inside its body, so a refusal is the body's error."""
    approval: str = ""
    asked_at: int = 0
    refused: bool = False


class DshTranscript(Transcript):
    def __init__(self, header: entries.Header, lines: Lines, tools: Tools, state: str) -> None:
        self.events = []
        self._inherits = header.is_seeded and not state
        """The entries so far may all be those of the session that this one was forked from."""
        self._header, self._lines, self._tools = header, lines, tools
        self._parent = header.parent_session if header.origin == "subagent" else None
        self._at = self._began = header.created_at
        self._turn = self._queued = 0
        self._running = False
        self._cwd = header.cwd
        self._route, self._baseline = _STATE.decode(state or "[{}, {}]")
        """The baseline is the usage of the last step that had any."""
        self._searches: list[str] = []
        self._foreground_only: set[str] = set()
        self._calls: dict[str, _OpenCall] = {}
        self._cut: tuple[int, bool] | None = None
        """The digest of a reply that was cut off and has not been asked about, and whether the cut was in a call."""
        self._continuable = False
        self._announce()

    def read(self, line: bytes) -> None:
        entry = decode(_ENTRY, line)
        if known := _HANDLERS.get(entry.type):
            decoder, handle = known
            data = decode(decoder, entry.data)
            self._at = entry.time
            handle(self, data)

    def close(self) -> str | None:
        if self._running:
            self._end("interrupted")
        if not self._inherits:
            return None
        self.events.append(Rewind())
        return "it is a fork, and ends before its own events begin. It was skipped."

    def _emit(self, kind: type[wire.Event], at: int = 0, /, **fields: Any) -> None:
        at = at or self._at
        self.events.append(kind(session=self._header.id, turn=self._turn, at=at, mono=at, **fields))

    def _announce(self) -> None:
        self._emit(wire.Session, self._header.created_at, parent=self._parent, **place_of(self._header.cwd))

    def _end_seed(self, data: entries.EndOfSeed) -> None:
        self._queued = 0
        # A resume writes this marker too. A fork of a fork has one for each, and the last one counts.
        if self._header.is_seeded and (data.inherited or self._inherits):
            self._inherits = False
            self.events.append(Rewind())
            self._calls.clear()
            self._turn, self._running, self._cut, self._continuable = 0, False, None, False
            self._announce()

    def _start_turn(self, data: entries.Turn) -> None:
        if self._running:
            self._end("interrupted")
        if not self._inherits and self._at >= self._header.created_at:
            route = entries.Source(provider=self._route.provider, model=self._route.model)
            self.events.append(self._lines.mark(encode([route, self._baseline]).decode()))
        self._turn, self._running, self._began = data.turn, True, self._at
        self._emit(wire.TurnStart)

    def _end_turn(self, data: entries.TurnEnd) -> None:
        reason = data.reason
        if reason.kind == "max-tokens":
            self._ask_cut_off()
        code = reason.error.code[:NAME_CHARS] if reason.error else ""
        if self._running:
            self._end(*(("stopped", "") if code == STOP_CODE else (reason.kind, code)))

    def _end(self, reason: str, failure: str = "") -> None:
        self._charge_searches(None)
        self._emit(wire.TurnEnd, reason=reason, failure=failure)
        self._running, self._cut = False, None
        self._calls.clear()

    def _begin_request(self, _: entries.Part) -> None:
        self._began = self._at

    def _user_message(self, data: entries.UserMessage) -> None:
        self._began = self._at
        source = data.source
        # dsh 0.1 names a plugin in a field of its own.
        kind = MESSAGE_KINDS.get("schedule" if source.plugin == "schedule" else source.kind)
        # A subagent's task has the kind `user` too, but only what is typed in the GUI has a request's id.
        first_task = source.kind == "user" and not source.rpc_id
        if self._parent and (first_task or (source.kind, source.sender_session_id) == ("agent-message", self._parent)):
            kind = "task"
        if kind:
            self._emit(wire.Message, kind=kind)

    def _splice(self, data: entries.Splice) -> None:
        if self._continuable and any(message.source.kind == FOLLOWUP_SOURCE for message in data.inserted):
            self._ask_cut_off()
            self._emit(wire.Applied, command="followup", decisions=[], status="applied")
            self._continuable = False
        self._queued = max(0, self._queued + len(data.inserted) - data.removed_count)

    def _ask_cut_off(self) -> None:
        if self._cut:
            self._emit(wire.CutOff, id=0, queued=self._queued > 0, digest=self._cut[0], in_call=self._cut[1])
        self._cut = None

    def _note_request(self, data: entries.RequestHeader) -> None:
        self._route = data.header.config or self._route
        self._foreground_only = {
            offer.name
            for offer in data.header.tools
            if self._tools
            and (fields := self._tools.get(offer.name))
            and not (offer.parameters and fields.background in offer.parameters.properties)
        }

    def _reply(self, data: entries.Reply) -> None:
        tokens, reason, in_call, first_at = data.usage, None, False, 0
        for streamed in data.stream:
            chunk = streamed.chunk
            if chunk and chunk.type == "finish":
                reason = chunk.reason
                continue
            first_at = first_at or streamed.time or streamed.time0
            if chunk:
                tokens = tokens or chunk.usage
                in_call = in_call or chunk.block_type == "tool-call"
        message = data.message or entries.AssistantMessage()
        route = message.source or self._route
        self._emit(wire.Step, self._began, id=0, model=route.model, provider=route.provider)
        if reason and reason.failure and reason.failure.code == STOP_CODE:
            return
        finish = reason.kind if reason else "aborted"
        text = "".join([block.text for block in message.content if block.type == "text"]).strip()
        self._continuable = finish == "max-tokens"
        self._cut = (digest(text) if text else 0, in_call) if self._continuable else None
        first_chunk_ms = max(0, first_at - self._began) if first_at else None
        counted = usage.has_counts(tokens, finish)
        estimated = not counted and usage.was_taken(finish, streamed=bool(first_at))
        if tokens and counted:
            self._baseline = tokens
        elif estimated:
            tokens = usage.estimate(self._baseline, data.stream)
        self._model_done(
            route, tokens, finish=finish, first_chunk_ms=first_chunk_ms, text_chars=len(text), estimated=estimated
        )

    def _note_search(self, data: entries.Search) -> None:
        self._searches.append(data.body.model)

    def _charge_searches(self, _: entries.Part | None) -> None:
        for model in self._searches:
            self._emit(wire.ModelDone, model=model, **usage.SEARCH)
        self._searches.clear()

    def _charge_title(self, data: entries.TitleRequest) -> None:
        self._emit(wire.ModelDone, **usage.estimate_title(data))

    def _compact(self, data: entries.Compaction) -> None:
        if data.usage:
            self._model_done(data, data.usage, purpose="compaction")
        self._baseline = entries.Tokens()
        self._emit(wire.Compaction)

    def _model_done(
        self, route: entries.Source | entries.Compaction, tokens: entries.Tokens | None, **more: Any
    ) -> None:
        tokens = tokens or entries.Tokens()
        self._emit(
            wire.ModelDone,
            model=route.model,
            provider=route.provider,
            ms=max(0, self._at - self._began),
            input=tokens.input_tokens,
            output=tokens.output_tokens,
            cache_read=tokens.cache_read_tokens,
            cache_write=tokens.cache_write_tokens,
            **more,
        )
        self._began = self._at

    def _retry(self, data: entries.Retry) -> None:
        if data.policy_key.startswith(OWN_RETRY):
            self._emit(wire.Applied, command="retry", decisions=[], status="applied")
        else:
            self._emit(wire.ModelRetry)

    def _change_directory(self, data: entries.NewDirectory) -> None:
        self._cwd = data.cwd

    def _call(self, data: entries.Call) -> None:
        arguments: object = data.arguments
        with suppress(*FAULTS):  # dsh passes on what is not JSON as a bare string
            arguments = decode(_ANY, data.arguments or "{}")
        self._open_call(data.call_id, data.name, arguments, nested=False)

    def _nested_call(self, data: entries.NestedCall) -> None:
        self._open_call(data.sub_call_id, data.name, data.arguments, nested=True)

    def _open_call(self, call: str, tool: str, arguments: object, *, nested: bool) -> None:
        fields = self._tools.get(tool) if self._tools else None
        summary = {"digest": 0} if self._tools is None else describe_call(tool, arguments, fields)._asdict()
        self._calls[call] = _OpenCall(self._at, isinstance(arguments, dict) and "sandbox_permissions" in arguments)
        self._emit(
            wire.ToolCall,
            id=0,
            call=call[:NAME_CHARS],
            tool=tool[:NAME_CHARS],
            **summary,
            cwd=self._cwd,
            nested=nested,
            can_background=bool(fields and fields.background) and tool not in self._foreground_only,
        )

    def _result(self, data: entries.Result) -> None:
        output = data.output
        self._close_call(output.tool_call_id, output, data.error)

    def _nested_result(self, data: entries.NestedResult) -> None:
        self._close_call(data.sub_call_id, data, data.error)

    def _close_call(
        self, call: str, output: entries.Output | entries.NestedResult, error: entries.ErrorCode | None
    ) -> None:
        opened = self._calls.pop(call, None)
        if opened is None:
            return
        if output.is_error and (not_run := "refused" if opened.refused else self._why_not_run(output, error)):
            self._emit(wire.ToolDone, call=call[:NAME_CHARS], outcome=not_run)
            return
        self._emit(
            wire.ToolDone,
            call=call[:NAME_CHARS],
            outcome="error" if output.is_error else "ok",
            started=opened.started,
            ms=max(0, self._at - opened.started),
            **({} if self._tools is None else describe_result(output.content)._asdict()),
        )

    def _why_not_run(
        self, output: entries.Output | entries.NestedResult, error: entries.ErrorCode | None
    ) -> Outcome | None:
        if error:
            return NOT_RUN.get(error.code)
        uncoded = self._header.version < entries.CODED_DENIALS
        return "denied" if uncoded and OWN_DENIAL.search(encode(output.content)) else None

    def _ask_approval(self, data: entries.Approval) -> None:
        if opened := self._calls.get(data.call_id):
            opened.approval, opened.asked_at = data.id, self._at

    def _decide_approval(self, data: entries.Approval) -> None:
        for opened in self._calls.values():
            if opened.approval == data.id:
                opened.started = min(self._at, opened.started + max(0, self._at - opened.asked_at))
                opened.refused = data.outcome in ("rejected", "unavailable", "cancelled") and not opened.escalates


_READERS: dict[str, tuple[type[entries.Part], Callable[[DshTranscript, Any], None]]] = {
    "session/end-seed": (entries.EndOfSeed, DshTranscript._end_seed),
    "turn/start": (entries.Turn, DshTranscript._start_turn),
    "turn/end": (entries.TurnEnd, DshTranscript._end_turn),
    "step/start": (entries.Part, DshTranscript._begin_request),
    "step/end": (entries.Part, DshTranscript._charge_searches),
    "web/deepseek-search-llm-request": (entries.Search, DshTranscript._note_search),
    "session/title-llm-request": (entries.TitleRequest, DshTranscript._charge_title),
    "llm/retry-started": (entries.Part, DshTranscript._begin_request),
    "compaction/start": (entries.Part, DshTranscript._begin_request),
    "user/message": (entries.UserMessage, DshTranscript._user_message),
    "agent/inbox/spliced": (entries.Splice, DshTranscript._splice),
    "request/header": (entries.RequestHeader, DshTranscript._note_request),
    "assistant/message": (entries.Reply, DshTranscript._reply),
    "assistant/attempt": (entries.Reply, DshTranscript._reply),
    "compaction/summary": (entries.Compaction, DshTranscript._compact),
    "llm/retry": (entries.Retry, DshTranscript._retry),
    "working-directory/change": (entries.NewDirectory, DshTranscript._change_directory),
    "tool/call": (entries.Call, DshTranscript._call),
    "tool/result": (entries.Result, DshTranscript._result),
    "tool/ptc-dispatch-start": (entries.NestedCall, DshTranscript._nested_call),
    "tool/ptc-dispatch": (entries.NestedResult, DshTranscript._nested_result),
    "approval/asked": (entries.Approval, DshTranscript._ask_approval),
    "approval/decided": (entries.Approval, DshTranscript._decide_approval),
}
_HANDLERS = {name: (Decoder(kind), handle) for name, (kind, handle) in _READERS.items()}
