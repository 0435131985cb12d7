"""Decodes the lines of a Codex transcript of any version, for the live adapter, `import` and `replay` alike."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Raw, Struct, ValidationError
from msgspec.json import Decoder

from sidecar.harnesses.log_lines import FAULTS, LogError, decode, to_ms
from sidecar.protocol.wire import Count, Directory, Millis, Name

WRAPPERS = ("event_msg", "response_item")
"""Lines whose payload names their kind."""

_NOTHING = Raw(b'""')


class Part(Struct, gc=False):
    """A JSON object of the transcript. Keys that are not declared are skipped."""


class Kind(Part):
    type: str = ""


class Entry(Part):
    timestamp: Annotated[datetime, Meta(tz=True)]
    type: str
    payload: Raw = Raw(b"{}")
    ordinal: int | None = None


class Header(Part):
    id: Annotated[str, Meta(min_length=1, max_length=256)]
    cwd: Directory = ""
    model_provider: Name | None = None
    originator: Any = None
    forked_from_id: Name | None = None
    parent_thread_id: Name | None = None
    source: Any = None
    subagent_history_start_ordinal: int | None = None
    """The lines before this one are copies of the parent's."""

    @property
    def parent(self) -> str | None:
        """The thread that spawned this one. Older versions name it only in `source`."""
        found = self.source
        for key in ("subagent", "thread_spawn", "parent_thread_id"):
            found = found.get(key) if isinstance(found, dict) else None
        return self.parent_thread_id or (found[:256] if isinstance(found, str) else None)

    @property
    def gets_title(self) -> bool:
        """Whether Codex asks a model for this session's title, as it does for a new one in the terminal."""
        return self.originator == "codex-tui" and not (self.parent or self.forked_from_id)

    @property
    def reviews_approvals(self) -> bool:
        """Whether this is the automatic review of approvals, whose usage its parent's transcript has too."""
        return bool(self.source == {"subagent": {"other": "guardian"}})


class ThreadSettings(Part):
    model_provider_id: Name | None = None
    service_tier: Name | None = None


class SettingsApplied(Part):
    thread_settings: ThreadSettings


class Context(Part):
    model: Name | None = None
    cwd: Directory | None = None


class Usage(Part):
    input_tokens: Count = 0
    """The provider's total, with the cached tokens in it."""
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0
    """With the reasoning in it."""

    def counts(self) -> dict[str, Any]:
        """Returns the tokens as the fields of a `wire.ModelDone`."""
        read, written = self.cached_input_tokens, self.cache_write_input_tokens
        fresh = max(0, self.input_tokens - read - written)
        return {"input": fresh, "output": self.output_tokens, "cache_read": read, "cache_write": written}


class Totals(Part):
    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None


class TokenCount(Part):
    info: Totals | None = None
    rate_limits: Raw = _NOTHING
    """Decoded apart, so that a malformed reading loses no usage."""


class UsageRecord(Part):
    usage: Usage
    model: Name | None = None
    turn_id: str | None = None


class Reviewer(Part):
    model: Name | None = None
    parent_turn_id: str | None = None


class RawResponse(Part):
    """With `guardian`, one request of the automatic review of approvals."""

    guardian: Reviewer | None = None
    token_usage: Usage | None = None


class WebCall(Part):
    action: Kind | None = None

    @property
    def is_search(self) -> bool:
        """Whether it is billed. Opening a page, or looking within one, is not."""
        return not self.action or self.action.type == "search"


class Text(Part):
    message: str = ""


class Error(Text):
    codex_error_info: Any = None


class Attribution(Part):
    turn_trigger: str | None = None


class TurnStart(Part):
    turn_id: str | None = None
    root_turn_id: str | None = None
    turn_attribution: Attribution | None = None

    @property
    def trigger(self) -> str | None:
        return self.turn_attribution.turn_trigger if self.turn_attribution else None


class TurnEnd(Part):
    type: str
    turn_id: str | None = None
    error: Error | None = None

    @property
    def reason(self) -> str:
        if self.type == "turn_aborted":
            return "aborted"
        return "completed" if not self.error else "max-tokens" if "max_output_tokens" in self.error.message else "error"


class UserMessage(Part):
    pass


class Compacted(Part):
    pass


class Call(Part):
    call_id: Name
    name: Name = ""
    namespace: Name | None = None
    arguments: Raw = _NOTHING
    input: Raw = _NOTHING


class Output(Part):
    call_id: Name
    output: Raw = _NOTHING


class _TextPart(Part):
    text: str = ""


_DURATION = Decoder(dict[str, Annotated[int, Meta(ge=0, le=2**32)]])


class Item(Part):
    """What an `item_completed` line is about. For a tool, `id` is the hook's `tool_use_id`."""

    type: str = ""
    id: Name = ""
    status: str | None = None
    source: object = None
    exit_code: Annotated[int, Meta(ge=-(2**32), le=2**32)] | None = None
    command: Raw = _NOTHING
    changes: Raw = Raw(b"{}")
    content: Raw = _NOTHING
    aggregated_output: Raw = _NOTHING
    duration: Raw = _NOTHING

    @property
    def ran_ms(self) -> int | None:
        """How long a tool ran. Unlike the line's `started_at_ms`, it leaves out a wait for approval."""
        with suppress(*FAULTS, KeyError):
            parts = decode(_DURATION, self.duration)
            return parts["secs"] * 1000 + parts["nanos"] // 10**6
        return None

    @property
    def text_chars(self) -> int:
        """The length of an agent's message."""
        with suppress(*FAULTS):
            if self.type == "AgentMessage":
                return sum(len(part.text.strip()) for part in decode(_PARTS, self.content))
        return 0


class Completed(Part):
    item: Item
    turn_id: Name | None = None
    started_at_ms: Millis | None = None


class Line(NamedTuple):
    at: int
    data: Part | None
    """None for a kind of line that is not read."""
    ordinal: int | None = None


_PAYLOADS: dict[str, Decoder[Any]] = {
    "session_meta": Decoder(Header),
    "turn_context": Decoder(Context),
    "task_started": Decoder(TurnStart),
    "task_complete": Decoder(TurnEnd),
    "turn_aborted": Decoder(TurnEnd),
    "user_message": Decoder(UserMessage),
    "agent_message": Decoder(Text),
    "token_count": Decoder(TokenCount),
    "token_usage_record": Decoder(UsageRecord),
    "thread_settings_applied": Decoder(SettingsApplied),
    "raw_response_completed": Decoder(RawResponse),
    "web_search_call": Decoder(WebCall),
    "compacted": Decoder(Compacted),
    "function_call": Decoder(Call),
    "custom_tool_call": Decoder(Call),
    "function_call_output": Decoder(Output),
    "custom_tool_call_output": Decoder(Output),
    "item_completed": Decoder(Completed),
}
_ENTRY, _KIND, _PARTS = Decoder(Entry), Decoder(Kind), Decoder(list[_TextPart])


def decode_line(line: bytes) -> Line | None:
    """Decodes a line, or raises one of `FAULTS`. Returns None for one that has neither a known kind nor a time."""
    try:
        entry = decode(_ENTRY, line)
    except ValidationError:
        if decode(_KIND, line).type in (*WRAPPERS, *_PAYLOADS):
            raise
        return None
    decoder = _PAYLOADS.get(decode(_KIND, entry.payload).type if entry.type in WRAPPERS else entry.type)
    return Line(to_ms(entry.timestamp), decode(decoder, entry.payload) if decoder else None, entry.ordinal)


def decode_header(first: bytes) -> tuple[Header, int]:
    """Returns a transcript's header and its time, or raises `LogError`."""
    with suppress(*FAULTS):
        if (line := decode_line(first)) and isinstance(line.data, Header):
            return line.data, line.at
    raise LogError(
        "not a Codex transcript with usage: its first line is no session_meta in UTF-8" if first else "it is empty"
    )
