"""The lines of a Claude Code transcript, as far as they are read. Contents and outputs are skipped, not decoded."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Raw, Struct, field
from msgspec.json import Decoder

from sidecar.harnesses.log_lines import decode
from sidecar.protocol.wire import Count, Directory, Name

HEAD_BYTES = 1024
PASSED_OVER = (
    b'progress","data":{"type":"bash_progress"',
    b'progress","data":{"type":"hook_progress"',
    b'file-history-snapshot"',
    b'call-started"',
)
"""What follows a line's first `"type":"` if it is of a kind that is long or frequent, and tells nothing."""
READ = ("assistant", "user", "system", "progress", "cost-state")
SIDE_REQUESTS = {"advisor_message": "advisor", "compaction": "compaction"}
"""The kinds of iteration that a reply's own counts leave out, each with its purpose."""
PROMPT_KINDS: dict[str | None, str] = {"scheduled": "schedule", "scheduled-trigger": "schedule", "channel": "person"}

_NOTHING = Raw(b'""')


class Part(Struct, gc=False):
    """A JSON object of the transcript. Keys that are not declared are skipped."""


class CacheCreation(Part):
    ephemeral_1h_input_tokens: Count | None = 0


class ServerTools(Part):
    web_search_requests: Count | None = 0


class Usage(Part):
    """A reply's usage, or that of one of its iterations, which has a `type` and may have a `model` of its own."""

    type: str | None = None
    model: Name | None = None
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = 0
    cache_creation: CacheCreation | None = None
    server_tool_use: ServerTools | None = None
    service_tier: Name | None = None
    speed: Name | None = None
    iterations: "list[Usage] | None" = None

    @property
    def tier(self) -> str:
        return "fast" if self.speed == "fast" else self.service_tier or ""

    def counts(self) -> dict[str, int]:
        """Returns the counts as the fields of a `wire.ModelDone`."""
        return {
            "input": self.input_tokens,
            "output": self.output_tokens,
            "cache_read": self.cache_read_input_tokens or 0,
            "cache_write": self.cache_creation_input_tokens or 0,
            "cache_write_1h": (self.cache_creation and self.cache_creation.ephemeral_1h_input_tokens) or 0,
            "searches": (self.server_tool_use and self.server_tool_use.web_search_requests) or 0,
        }

    def side_requests(self) -> "list[Usage]":
        return [each for each in self.iterations or () if each.type in SIDE_REQUESTS]


class ModelTotals(Part, rename="camel"):
    """One model's part of a `cost-state` line."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    written_1h: int = field(default=0, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: int = 0

    def counts(self) -> dict[str, int]:
        return {
            "input": self.input_tokens,
            "output": self.output_tokens,
            "cache_read": self.cache_read_input_tokens,
            "cache_write": self.cache_creation_input_tokens,
            "cache_write_1h": self.written_1h,
            "searches": self.web_search_requests,
        }


class Block(Part):
    type: str = ""
    text: Raw = _NOTHING
    id: Name = ""
    name: Name = ""
    input: Raw = _NOTHING
    tool_use_id: Name = ""
    content: Raw = _NOTHING
    is_error: bool | None = False


class Message(Part):
    content: str | list[Block] = ""
    id: str = ""
    model: Name = ""
    stop_reason: str | None = None
    usage: Usage | None = None


class Progress(Part, rename="camel"):
    """Older versions nest a subagent's lines in its parent's."""

    type: str = ""
    agent_id: Name = ""
    message: Raw = _NOTHING


class Origin(Part):
    kind: str = ""


class Attachment(Part):
    type: str = ""
    met: bool | None = None
    sentinel: bool | None = None

    @property
    def begins_round(self) -> bool:
        """Whether a goal's judge has sent the agent back. The sentinel is written when the goal is set."""
        return self.type == "goal_status" and not (self.met or self.sentinel)


class Entry(Part, rename="camel"):
    type: str = ""
    subtype: str = ""
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    session_id: Name = ""
    agent_id: Name | None = None
    cwd: Directory = ""
    is_sidechain: bool = False
    is_meta: bool = False
    is_compact_summary: bool = False
    origin: Origin | str | None = None
    turn_origin: Origin | str | None = None
    scheduled_task_id: str | None = None
    failed: bool = field(default=False, name="isApiErrorMessage")
    message: Message | None = None
    data: Progress | None = None
    attachment: Attachment | None = None
    request_session_id: Name | None = None
    forked_from: Part | None = None
    model_usage: dict[Name, ModelTotals] = {}

    @property
    def prompt_kind(self) -> str:
        """Returns the kind of a message that begins a prompt although nobody has typed it, or else nothing."""
        origins = [each.kind if isinstance(each, Origin) else each for each in (self.origin, self.turn_origin)]
        return "schedule" if self.scheduled_task_id else next(filter(None, map(PROMPT_KINDS.get, origins)), "")

    def is_copy_in(self, session: str) -> bool:
        """Whether a fork took this line from its original. Versions say so in three ways."""
        return self.forked_from is not None or (self.request_session_id or self.session_id) != session


class _Kind(Part):
    type: str = ""


_ENTRY, _KIND = Decoder(Entry), Decoder(_Kind)


def decode_entry(line: bytes | Raw) -> Entry:
    """Decodes a line. One of a kind that is not read may have any shape."""
    try:
        return _ENTRY.decode(line)
    except ValueError:
        kind = decode(_KIND, line).type
        return decode(_ENTRY, line) if kind in READ else Entry(type=kind)
