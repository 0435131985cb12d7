"""The lines of a Codex transcript of any version, as far as they are read."""

from collections.abc import Container
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, ValidationError
from msgspec.json import Decoder

from sidecar.harnesses.codex.lines import Error, Usage
from sidecar.harnesses.log_lines import FAULTS, LogError, decode, to_ms
from sidecar.protocol.wire import Directory, Millis, Name

_NOTHING = Raw(b'""')


class Part(Struct, gc=False):
    """A JSON object of the transcript. Keys that are not declared are skipped."""


class Kind(Part):
    type: str = ""


class Entry(Part):
    timestamp: Annotated[datetime, Meta(tz=True)]
    type: str
    payload: Raw = Raw(b"{}")


class Header(Part):
    id: Annotated[str, Meta(min_length=1, max_length=256)]
    cwd: Directory = ""
    model_provider: Name | None = None
    forked_from_id: Name | None = None
    parent_thread_id: Name | None = None
    source: Any = None

    @property
    def parent(self) -> str | None:
        """Older versions name it only in `source`."""
        found = self.source
        for key in ("subagent", "thread_spawn", "parent_thread_id"):
            found = found.get(key) if isinstance(found, dict) else None
        return self.parent_thread_id or (found[:256] if isinstance(found, str) else None)


class Context(Part):
    model: Name | None = None
    cwd: Directory | None = None


class Totals(Part):
    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None


class TokenCount(Part):
    info: Totals | None = None


class UsageRecord(Part):
    usage: Usage
    model: Name | None = None


class TurnEnd(Part):
    error: Error | None = None


class Text(Part):
    message: str = ""


class Call(Part):
    call_id: Name
    name: Name = ""
    namespace: Name | None = None
    arguments: Raw = _NOTHING
    input: Raw = _NOTHING


class Output(Part):
    call_id: Name
    output: Raw = _NOTHING


class Item(Part):
    type: str = ""
    id: Name = ""
    status: str | None = None
    exit_code: Annotated[int, Meta(ge=-(2**32), le=2**32)] | None = None
    command: Raw = _NOTHING
    changes: Raw = Raw(b"{}")
    content: Raw = _NOTHING
    aggregated_output: Raw = _NOTHING


class Completed(Part):
    item: Item
    started_at_ms: Millis | None = None


ENTRY, KIND, _HEADER = Decoder(Entry), Decoder(Kind), Decoder(Header)


def decode_entry(line: bytes, read: Container[str]) -> Entry | None:
    """None for a line of another shape, if its kind is not among those that are read."""
    try:
        return decode(ENTRY, line)
    except ValidationError:
        if decode(KIND, line).type in read:
            raise
        return None


def decode_header(line: bytes) -> tuple[Header, int]:
    """With its time."""
    if not line:
        raise LogError("it is empty")
    try:
        entry = decode(ENTRY, line)
        if entry.type == "session_meta":
            return decode(_HEADER, entry.payload), to_ms(entry.timestamp)
    except FAULTS:
        pass
    raise LogError("not a Codex transcript with usage: its first line is no session_meta in UTF-8")
