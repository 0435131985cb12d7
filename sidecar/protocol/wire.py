"""The wire protocol, version 1: what a bridge and the daemon say to each other. docs/extending.md describes it."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from policies.calls import Loss
from policies.events import Answer as PersonsAnswer
from policies.events import Outcome, Scalar
from policies.tools import MAX_FILES, Tool
from policies.touched import MAX_PATHS, Found
from policies.windows import Reading as Reading
from sidecar.protocol.checkpoints import CheckpointSettings

REVISION = 1
"""Rises when bridges come to need something that earlier daemons lack. bridge/src/bus/connection.js has it too."""

MAX_LOSSES = 16
MAX_READINGS = 16

Name = Annotated[str, Meta(max_length=256)]
Directory = Annotated[str, Meta(max_length=4096)]
Count = Annotated[int, Meta(ge=0, le=2**32)]
Millis = Annotated[int, Meta(ge=0, le=2**45)]
Number = Annotated[int, Meta(ge=0, le=2**53)]


class Event(Struct, gc=False, tag_field="type", kw_only=True):
    session: Name
    turn: Count
    at: Millis
    mono: Millis
    place: Number = 0
    """Its position in the session's own log, or in its `source`. It grows; an event that comes twice counts once."""
    source: Name = ""
    """Names a count that a sender keeps for the session, from 1. A number that is skipped is an event lost."""
    key: Number = 0
    """Identifies an event that has no place but may be sent again, as a hook's is. It too counts once."""


class Question(Event, kw_only=True):
    id: Number
    expired: bool = False
    """The harness has stopped waiting for the answer."""


class Topics:
    """The MQTT topics under one prefix. A bridge is named `<login>/<instance>`, which a broker's ACL can check."""

    def __init__(self, prefix: str) -> None:
        self.status = f"{prefix}/v1/status"
        self.events = f"{prefix}/v1/events/"
        self.query = f"{prefix}/v1/query/"
        self.reply = f"{prefix}/v1/reply/"


class Session(Event, tag="session", kw_only=True):
    workspace: Directory
    parent: Name | None = None
    platform: Name = "posix"
    harness: Name = ""
    abilities: Annotated[list[Name], Meta(max_length=64)] | None = None
    """The commands that the bridge carries out, and `step` if it asks before each model step."""
    project: Directory = ""
    """The git repository around the workspace; for a worktree, its main one. Without it, the workspace."""
    job: Name = ""
    """The value of `SIDECAR_JOB`, which `sidecar exec` sets."""
    home: Directory = ""
    """The harness's own folder, if a variable has moved it. The plans and notes in there are no change to the work."""


class TurnStart(Event, tag="turn_start"):
    pass


class TurnEnd(Event, tag="turn_end", kw_only=True):
    reason: Name
    failure: Name = ""


class Message(Event, tag="message", kw_only=True):
    kind: Name
    """`person` or `schedule` begins a prompt, and `goal` a round. `task` is an agent's new work for a subagent.
    Other kinds reset nothing."""


class Compaction(Event, tag="compaction"):
    pass


class Step(Question, tag="step", kw_only=True):
    model: Name = ""
    provider: Name = ""


class ModelError(Question, tag="model_error", kw_only=True):
    """A model request has failed, and the harness has spent its own retries."""

    code: Name = ""
    status: Count = 0
    retry_after_ms: Millis = 0
    resumes_itself: bool = False
    """If the turn fails, the harness will go on by itself at the time that the provider has named."""


class Approval(Event, tag="approval", kw_only=True):
    """The harness has begun, or ceased, to wait for a person."""

    waiting: bool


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
    cache_write_1h: Count = 0
    """The part of `cache_write` that is kept for an hour, which has a price of its own."""
    estimated: bool = False
    """The harness gave no usage, and the counts are the bridge's estimate."""
    tier: Name = ""
    """The service tier or speed in the provider's word, such as `fast`, `priority`, `flex` or `batch`."""
    searches: Count = 0
    """Web searches that the provider ran within the request, and bills one by one."""
    stated_cost: Number = 0
    """What the harness says that the request cost, in billionths of a dollar, with any fees that no count shows."""
    after_wait: bool = False
    """Since the step before, the agent has waited in a call that the bridge cannot report."""


class Windows(Event, tag="windows", kw_only=True):
    """What a reply said of a subscription's usage windows. With no readings, the session is not on a subscription."""

    readings: Annotated[list[Reading], Meta(max_length=MAX_READINGS)] = []
    overage: bool = False
    """The limit is reached, and the provider goes on for money."""


class ModelRetry(Event, tag="model_retry"):
    pass


class ToolCall(Question, tag="tool_call", kw_only=True):
    call: Name
    tool: Name
    digest: Number
    text: dict[str, Scalar] = {}
    sizes: dict[str, Count | None] = {}
    shell: dict[Name, Name] | None = None
    """As in `ToolFields`. Whoever saves the event needs it, and without it keeps no `text`."""
    salt: Name = ""
    """A secret of the host that goes into the daemon's own digests of a command. Nobody saves it."""
    cwd: Directory = ""
    nested: bool = False
    can_background: bool = False
    found: Annotated[list[Found], Meta(max_length=MAX_PATHS)] | None = None
    """Set when the question is asked again after `inspect`. Empty if there is no git."""
    uncounted: bool = False
    """git failed or ran out of time, so `found` lacks some paths."""
    losses: Annotated[list[Loss], Meta(max_length=MAX_LOSSES)] = []
    """What the call would destroy that no checkpoint and no commit can bring back."""
    answer: PersonsAnswer = ""
    """Set when the question is asked again after `ask`."""
    look_ahead: bool = False
    """The bridge would like to be spared the question before the next step."""


class ToolDone(Event, tag="tool_done", kw_only=True):
    call: Name
    outcome: Outcome
    digest: Number = 0
    size: Count = 0
    exit: Annotated[int, Meta(ge=-(2**32), le=2**32)] = 0
    empty: bool = False
    promoted: bool = False
    echoed: bool = False
    """The result only repeats the call's arguments."""
    started: Millis = 0
    ms: Millis = 0
    unchecked: bool = False


class Changes(Event, tag="changes", kw_only=True):
    """What checkpoints show that a command has changed. Paths are relative to the workspace."""

    call: Name = ""
    """The call whose `tool_done` follows. Empty for what a command has changed in the background."""
    paths: Annotated[list[Directory], Meta(max_length=MAX_FILES)] = []
    more: Count = 0
    """How many are not listed."""
    undo: Name = ""
    """The id by which `sidecar undo` knows the prompt."""
    discarded: Annotated[list[Directory], Meta(max_length=MAX_LOSSES)] = []
    """The files that lost a person's uncommitted changes."""
    more_discarded: Count = 0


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
    | Windows
    | ModelRetry
    | ModelError
    | Approval
    | ToolCall
    | ToolDone
    | Changes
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
    sent: Millis = 0
    """The sender's wall clock as it sends, from which the daemon learns how far that is off."""
    oldest: Number = 0
    """From a bridge with several frames in flight: the number of the first that has no reply yet."""


class Command(Struct, gc=False, omit_defaults=True):
    question: int
    command: Literal["allow", "deny", "notice", "stop", "followup", "hold", "retry", "inspect", "ask"]
    text: str = ""
    delay_ms: int = 0
    decisions: list[int] = []
    show: bool = False
    """The person is to see a notice too."""
    paths: list[str] = []
    """What `inspect` asks about."""
    settings: dict[str, Any] = {}
    """On a verdict: those of the bridge's settings that differ for this session from the ones in the status."""
    remedy: str = ""
    """On a denial or a stop: how a person lifts the limit. It is shown to the person, and never to the model."""
    clears_step: bool = False
    """On an `allow`, after `look_ahead`: as things stand, no policy has anything to say to the next step."""


class Order(Struct, omit_defaults=True):
    """A command that answers no question. `cancel` ends a turn at once; `wake` has a held question asked again."""

    order: Literal["cancel", "wake"]
    session: str
    turn: int
    text: str = ""
    decisions: list[int] = []


class Reply(Struct, gc=False, omit_defaults=True):
    """Acknowledges a frame, unless `error` is set: then the frame had no effect and has to come again."""

    seq: int
    commands: list[Command] = []
    refused: str = ""
    error: str = ""
    withdrawn: bool = False
    early: bool = False
    """The frame came before the one that it follows. It had no effect and has to come again."""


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
    shell: dict[str, str] | None = None
    """Those of `text` that are commands, each with its syntax: `bash`, `typed` into a terminal, or `other`."""
    writer: Tool | None = None
    """Set for a tool that may change files, so that its calls get checkpoints."""


class ResumeSettings(Struct):
    """How a bridge goes on trying a failed request while the daemon does not answer."""

    codes: list[str]
    """The error codes that are retried. So are the statuses 408, 429 and 5xx, unless the code is among `never`."""
    never: list[str]
    wait_ms: int
    give_up_after_ms: int


class BridgeSettings(Struct, omit_defaults=True):
    deadline_ms: int
    on_failure: str
    after_denials: int
    """0 if `[stop]` is off."""
    exempt: list[str]
    followups: bool
    tools: dict[str, ToolFields]
    resume: ResumeSettings | None = None
    checkpoints: CheckpointSettings | None = None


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
    """For a bridge that names no harness, or the first."""
    harnesses: dict[str, BridgeSettings] = {}
    """For the other harnesses, by name."""
    unpaused: dict[str, Any] = {}
    """During a pause: the values in `settings` that hold again after it. A bridge saves these for a cold start."""
    keep_caps: bool = False
    role: str = ""
    window: int = 1
    """How many frames a bridge may have in flight."""
    revision: int = 0
