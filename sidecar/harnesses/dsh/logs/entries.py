"""The lines of a dsh log, formats 3 and 4, as far as they are read."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from sidecar.harnesses.log_lines import FAULTS, LogError
from sidecar.protocol.wire import Count, Directory, Millis, Name

VERSIONS = (3, 4)
CODED_DENIALS = 4
"""The first format in which a denied call's result has our error code."""


class Part(Struct, gc=False, rename="camel"):
    """A JSON object of the log. Keys that are not declared are skipped."""


class Format(Part):
    type: str
    version: int


class Header(Part):
    id: Annotated[str, Meta(min_length=1, max_length=256)]
    version: int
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
    plugin: str = ""
    rpc_id: Any = None
    sender_session_id: str | None = None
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
    texts: Raw = Raw(b"[]")
    args: Raw = Raw(b"[]")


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


class ResultMessage(Output):
    tool_call_id: str = ""
    content: list[dict[str, Any]] = []


class Result(Part):
    message: ResultMessage
    error: ErrorCode | None = None

    @property
    def output(self) -> Output:
        """Format 3 wraps it in the message's one block."""
        message = self.message
        return message if message.tool_call_id else msgspec.convert(next(iter(message.content), None), Output)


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


class Retry(Part):
    policy_key: str = ""


class Search(Part):
    body: Source


class TitleRequest(Part):
    route: Source
    system: Raw = Raw(b'""')
    messages: Raw = Raw(b"[]")


class NewDirectory(Part):
    cwd: Directory


class EndOfSeed(Part):
    """Marks the end of the entries that were copied in by a fork or a resume."""

    inherited: bool = False


def decode_header(line: bytes) -> Header:
    if not line:
        raise LogError("it is empty")
    try:
        found = msgspec.json.decode(line, type=Format)
        if found.type == "session" and found.version not in VERSIONS:
            raise LogError(f"unknown log format {found.version}; formats {VERSIONS[0]} to {VERSIONS[-1]} are read")
        if found.type == "session":
            return msgspec.json.decode(line, type=Header)
    except FAULTS:
        pass
    raise LogError("not a dsh session log: its first line is no session header in UTF-8")
