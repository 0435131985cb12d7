"""The wire protocol, version 1: what a bridge and the daemon say to each other. docs/protocol.md describes it."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from policies.events import Outcome, Scalar

Name = Annotated[str, Meta(max_length=256)]
Directory = Annotated[str, Meta(max_length=4096)]
Count = Annotated[int, Meta(ge=0, le=2**32)]
Millis = Annotated[int, Meta(ge=0, le=2**45)]
Number = Annotated[int, Meta(ge=0, le=2**53)]


class Topics:
    """A bridge is named `<login>/<instance>`, so that a broker's ACL can tie it to its login."""

    def __init__(self, prefix: str) -> None:
        self.status = f"{prefix}/v1/status"
        self.events = f"{prefix}/v1/events/"
        self.query = f"{prefix}/v1/query/"
        self.reply = f"{prefix}/v1/reply/"


class Event(Struct, gc=False, tag_field="type", kw_only=True):
    session: Name
    turn: Count
    at: Millis
    mono: Millis


class Question(Event, kw_only=True):
    id: Number
    expired: bool = False
    """The harness has stopped waiting for the answer."""


class Session(Event, tag="session", kw_only=True):
    workspace: Directory
    parent: Name | None = None
    platform: Name = "posix"
    harness: Name = ""
    abilities: Annotated[list[Name], Meta(max_length=64)] | None = None
    """The commands that the bridge carries out, and `step` if it asks before each model step."""


class TurnStart(Event, tag="turn_start"):
    pass


class TurnEnd(Event, tag="turn_end", kw_only=True):
    reason: Name
    failure: Name = ""


class Message(Event, tag="message", kw_only=True):
    kind: Name
    """`person` or `goal`. Other kinds reset nothing."""


class Compaction(Event, tag="compaction"):
    pass


class Step(Question, tag="step", kw_only=True):
    model: Name = ""


class ModelDone(Event, tag="model_done", kw_only=True):
    model: Name
    provider: Name = ""
    purpose: Name | None = None
    finish: Name = "stop"
    ms: Millis = 0
    first_chunk_ms: Millis | None = None
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    text_chars: Count = 0


class ModelRetry(Event, tag="model_retry"):
    pass


class ToolCall(Question, tag="tool_call", kw_only=True):
    call: Name
    tool: Name
    digest: Number
    text: dict[str, Scalar] = {}
    sizes: dict[str, Count | None] = {}
    cwd: Directory = ""
    nested: bool = False
    can_background: bool = False


class ToolDone(Event, tag="tool_done", kw_only=True):
    call: Name
    outcome: Outcome
    digest: Number = 0
    size: Count = 0
    exit: Annotated[int, Meta(ge=-(2**32), le=2**32)] = 0
    empty: bool = False
    promoted: bool = False
    started: Millis = 0
    ms: Millis = 0
    unchecked: bool = False


class CutOff(Question, tag="cutoff", kw_only=True):
    queued: bool = False
    digest: Number = 0
    in_call: bool = False


class Applied(Event, tag="applied", kw_only=True):
    """What became of a command other than `allow`."""

    command: Name
    decisions: Annotated[list[Number], Meta(max_length=64)]
    status: Name


class Gap(Event, tag="gap", kw_only=True):
    lost: Count = 0


AnyEvent = (
    Session
    | TurnStart
    | TurnEnd
    | Message
    | Compaction
    | Step
    | ModelDone
    | ModelRetry
    | ToolCall
    | ToolDone
    | CutOff
    | Applied
    | Gap
)


class Frame(Struct, gc=False):
    seq: Number = 0
    events: list[Raw] = []
    gone: bool = False
    """The bridge's last will. It has no number and gets no reply."""
    withdrawn: bool = False
    """Stands in for a frame that gets no reply. Unless that one has taken effect by now, it never will."""


class Command(Struct, gc=False, omit_defaults=True):
    question: int
    command: Literal["allow", "deny", "notice", "stop", "followup"]
    text: str = ""
    delay_ms: int = 0
    decisions: list[int] = []


class Reply(Struct, gc=False, omit_defaults=True):
    """Acknowledges a frame, unless `error` is set: then the frame had no effect and has to come again."""

    seq: int
    commands: list[Command] = []
    refused: str = ""
    error: str = ""
    withdrawn: bool = False


class Query(Struct):
    id: Number
    query: Name
    args: dict[str, Any] = {}


class Answer(Struct, omit_defaults=True):
    id: int
    result: Any = None
    error: str = ""


class ToolFields(Struct, omit_defaults=True):
    text: list[str] = []
    ignore: list[str] = []
    background: str = ""
    required: str = ""
    """An argument without which a call cannot succeed, unless the harness has changed."""


class BridgeSettings(Struct):
    deadline_ms: int
    on_failure: str
    after_denials: int
    """0 if `[stop]` is off."""
    exempt: list[str]
    followups: bool
    tools: dict[str, ToolFields]


class Status(Struct, omit_defaults=True):
    up: bool
    daemon: str = ""
    since: int = 0
    version: str = ""
    mode: str = ""
    paused: bool = False
    paused_until: int | None = None
    suspended: list[str] = []
    settings: BridgeSettings | None = None
