"""The lines of Gemini CLI's transcripts. A reply's line is written again, under its id, whenever its calls advance."""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from sidecar.harnesses.log_lines import decode, to_ms
from sidecar.protocol import wire

PROVIDER = "google"


class Tokens(Struct):
    input: wire.Count = 0
    output: wire.Count = 0
    cached: wire.Count = 0
    thoughts: wire.Count = 0
    tool: wire.Count = 0

    def counts(self) -> dict[str, int]:
        """Returns the wire's counts. Here `input` includes the cache, and `output` leaves out the thoughts."""
        fresh = max(0, self.input - self.cached) + self.tool
        return {"input": fresh, "cache_read": self.cached, "output": self.output + self.thoughts}


class ToolCall(Struct):
    id: str
    name: wire.Name
    timestamp: datetime
    status: str = ""
    args: Any = None
    result: Any = None


class Entry(Struct, rename="camel"):
    """A message. The other lines change the session's fields or its history, and have no `type`."""

    type: str = ""
    id: str = ""
    timestamp: datetime | None = None
    content: Raw = Raw(b'""')
    model: wire.Name | None = None
    tokens: Tokens | None = None
    tool_calls: list[ToolCall] = []

    @property
    def at(self) -> int:
        return to_ms(self.timestamp) if self.timestamp else 0

    @property
    def is_prompt(self) -> bool:
        """Whether it is a person's message, and not a call's result or the harness's account of the workspace."""
        start = self._start
        return self.type == "user" and not start.startswith((b'[{"functionResponse"', b'[{"text":"<session_context>'))

    @property
    def ends_summary(self) -> bool:
        """Whether it is the answer that the harness makes up for the summary of a compaction."""
        return self.type == "gemini" and self._start.startswith(b'[{"text":"Got it. Thanks for the additional context!')

    @property
    def ending(self) -> str:
        """The reason for which this line ends the turn, if it does. Only the terminal writes such lines."""
        if self.type == "info" and self._start.startswith(b'"Request cancelled'):
            return "aborted"
        return "error" if self.type == "error" and self._start.startswith(b'"[API Error') else ""

    @property
    def text_chars(self) -> int:
        return len(self.content) - len('""')

    @property
    def _start(self) -> bytes:
        return bytes(memoryview(self.content)[:64])


_ENTRY = Decoder(Entry)


def decode_line(line: bytes) -> Entry:
    entry = decode(_ENTRY, line)
    if entry.type and not entry.at:
        raise ValueError("a message has no time")
    return entry
