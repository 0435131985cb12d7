"""The lines of a Codex transcript that bear on turns, calls and usage. Their texts are skipped, not decoded."""

from datetime import datetime

import msgspec
from msgspec import Struct

from sidecar.protocol import wire


class Usage(Struct):
    input_tokens: wire.Count = 0
    """The provider's total, with the cached tokens in it."""
    cached_input_tokens: wire.Count = 0
    cache_write_input_tokens: wire.Count = 0
    output_tokens: wire.Count = 0
    """With the reasoning in it."""

    @property
    def uncached(self) -> int:
        return max(0, self.input_tokens - self.cached_input_tokens - self.cache_write_input_tokens)


class Item(Struct):
    """What an `item_completed` event is about. For a tool, `id` is the hook's `tool_use_id`."""

    type: str = ""
    id: str = ""
    status: str = ""
    exit_code: int | None = None
    content: msgspec.Raw = msgspec.Raw(b"null")

    @property
    def text_chars(self) -> int:
        """The length of an agent's message."""
        try:
            return sum(len(part.text.strip()) for part in msgspec.json.decode(self.content, type=list[_Part]))
        except msgspec.DecodeError:
            return 0


class _Part(Struct):
    text: str = ""


class Error(Struct):
    message: str = ""

    @property
    def is_cutoff(self) -> bool:
        return "max_output_tokens" in self.message


class Payload(Struct):
    type: str = ""
    turn_id: str | None = None
    call_id: str | None = None
    response_id: str | None = None
    model: wire.Name | None = None
    parent_thread_id: wire.Name | None = None
    usage: Usage | None = None
    item: Item | None = None
    error: Error | None = None


class Line(Struct):
    timestamp: datetime
    type: str
    payload: Payload

    @property
    def at(self) -> int:
        return round(self.timestamp.timestamp() * 1000)

    @property
    def kind(self) -> str:
        """As `task_started` or `token_usage_record`."""
        return self.payload.type if self.type in ("event_msg", "response_item") else self.type


_LINE = msgspec.json.Decoder(Line)


def decode(raw: bytes) -> Line | None:
    """None for a line of another shape."""
    try:
        return _LINE.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
