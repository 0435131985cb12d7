"""The lines of a dsh log, format 4, as far as replay reads them."""

import json
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from sidecar.harnesses.log_reader import LogError
from sidecar.protocol.wire import Count, Directory, Millis, Name

VERSION = 4
FAULTS = (ValueError, RecursionError)
"""What decoding raises. msgspec's errors are ValueErrors."""

T = TypeVar("T")


class Part(Struct, gc=False, rename="camel"):
    """A JSON object of the log. Keys that are not declared are skipped."""


class Format(Part):
    type: str
    version: int


class Header(Part):
    id: Annotated[str, Meta(min_length=1, max_length=256)]
    created_at: Millis
    cwd: Directory = ""
    is_seeded: bool = False
    origin: str = ""
    parent_session: Name | None = None


class Entry(Part):
    type: str
    time: Millis
    data: Raw = Raw(b"{}")


class ErrorCode(Part):
    code: str = ""


class Reason(Part):
    kind: Name
    error: ErrorCode | None = None
    failure: ErrorCode | None = None


class Turn(Part):
    turn: Count


class TurnEnd(Part):
    reason: Reason


class Source(Part):
    kind: str = ""
    provider: Name = ""
    model: Name = ""


class UserMessage(Part):
    source: Source


class Splice(Part):
    """A change to the agent's queue of input."""

    inserted: list[UserMessage] = []
    removed_count: int = 0


class Tokens(Part):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0


class Chunk(Part):
    type: str = ""
    block_type: str = ""
    reason: Reason | None = None
    usage: Tokens | None = None


class StreamItem(Part):
    time: Millis = 0
    time0: Millis = 0
    chunk: Chunk | None = None


class Block(Part):
    type: str = ""
    text: str = ""


class AssistantMessage(Part):
    content: list[Block] = []
    source: Source | None = None


class Reply(Part):
    """One request to the model. A failed attempt has only a stream."""

    message: AssistantMessage | None = None
    usage: Tokens | None = None
    stream: list[StreamItem] = []


class Compaction(Part):
    provider: Name = ""
    model: Name = ""
    usage: Tokens | None = None


class Call(Part):
    call_id: str
    name: str
    arguments: str


class Output(Part):
    tool_call_id: str
    content: list[dict[str, Any]]
    is_error: bool = False


class Result(Part):
    message: Output
    error: ErrorCode | None = None


class NestedCall(Part):
    sub_call_id: str
    name: str
    arguments: Any = None


class NestedResult(Part):
    sub_call_id: str
    content: list[dict[str, Any]] = []
    is_error: bool = False
    error: ErrorCode | None = None


class Approval(Part):
    id: str
    call_id: str = ""
    outcome: str = ""


class Schema(Part):
    properties: dict[str, Raw] = {}


class OfferedTool(Part):
    name: str
    parameters: Schema | None = None


class Request(Part):
    config: Source | None = None
    tools: list[OfferedTool] = []


class RequestHeader(Part):
    header: Request


class NewDirectory(Part):
    cwd: Directory


class EndOfSeed(Part):
    """Marks the end of the entries that were copied in by a fork or a resume."""

    inherited: bool = False


def decode(decoder: msgspec.json.Decoder[T], text: bytes | str | Raw) -> T:
    """Decodes JSON as dsh writes it, or raises one of `FAULTS`."""
    try:
        return decoder.decode(text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # A model can write half a surrogate pair, which dsh logs and msgspec refuses. The bridge sends U+FFFD for it.
        loose = json.dumps(json.loads(text if isinstance(text, str) else bytes(text)), ensure_ascii=False)
        return decoder.decode(loose.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def decode_header(line: bytes) -> Header:
    if not line:
        raise LogError("it is empty")
    try:
        found = msgspec.json.decode(line, type=Format)
        if found.type == "session" and found.version != VERSION:
            raise LogError(f"unknown log format {found.version}; replay reads format {VERSION}")
        if found.type == "session":
            return msgspec.json.decode(line, type=Header)
    except FAULTS:
        pass
    raise LogError("not a dsh session log: its first line is no session header in UTF-8")
