"""What a policy is told. Times are milliseconds; money is in billionths of a US dollar."""

from typing import Literal

from msgspec import Struct

from policies.facts import Facts
from policies.phrases import Phrases

Kind = Literal["write", "read", "shell", "wait", "ask", "other"]
Outcome = Literal["ok", "error", "denied", "refused"]
Scalar = str | int | float | bool


class Origin(Struct, frozen=True, gc=False):
    """Where a session runs, and what its bridge can do."""

    host: str = ""
    """The bridge's login at the broker."""
    harness: str = ""
    abilities: frozenset[str] = frozenset({"deny", "notice", "stop", "followup", "step"})
    """The commands that the bridge carries out, and `step` if it asks before each model step."""
    phrases: Phrases = Phrases()


class Context(Struct, frozen=True, gc=False):
    """Where and when an event happened."""

    session: str = "session"
    turn: int = 1
    at: int = 0
    """The harness's wall clock, since the Unix epoch."""
    mono: int = 0
    """The harness's monotonic clock. Only differences within a turn mean anything."""
    day: str = "1970-01-01"
    """The date of `at` in the configured time zone."""
    parent: str | None = None
    """The session that spawned this one, if it is a subagent."""
    project: str = ""
    changes: int = 0
    """Rises with each successful mutation or shell command, anywhere in the session's tree."""
    edits: int = 0
    """Rises with each successful mutation in the tree that does not repeat a recent one."""
    facts: Facts = Facts()
    origin: Origin = Origin()


class Path(Struct, frozen=True, gc=False, array_like=True):
    key: int
    """Equal for two spellings of one file."""
    shown: str


class Call(Struct, frozen=True, gc=False, omit_defaults=True):
    """A tool call, as the tool table reads it. Safe to store: it holds no content and no command line."""

    id: str
    tool: str
    key: int = 0
    """Equal for two calls of one tool with the same arguments."""
    kind: Kind = "other"
    nested: bool = False
    """Made by a script inside another call."""
    exempt: bool = False
    path: int | None = None
    """The `Path.key` of the file that a structured tool reads or writes."""
    writes: tuple[Path, ...] = ()
    size: int = 0
    """UTF-8 bytes of new text."""
    program: str = ""
    head: int = 0
    """Equal for two shell commands that begin alike."""
    waits: bool = False
    """A tool that waits, or a shell command that sleeps."""
    background: bool = False
    can_background: bool = False

    @property
    def guarded(self) -> bool:
        return not (self.nested or self.exempt)


class Usage(Struct, frozen=True, gc=False):
    """Tokens. `input` leaves out the cache's; reasoning is inside `output`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
        )

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


class Event(Struct, frozen=True, gc=False):
    ctx: Context


class ToolCall(Event, frozen=True):
    """Question: a tool is about to run."""

    call: Call
    text: dict[str, Scalar] = {}
    """The arguments that travel as text: paths and shell commands. They must not be kept in state."""


class Step(Event, frozen=True):
    """Question: a model step is about to start."""


class CutOff(Event, frozen=True):
    """Question: a turn is about to end on a reply that was cut off."""

    queued: bool = False
    """Input is waiting for the next turn."""
    text: int = 0
    """A digest of the reply's text; 0 if it had none."""
    in_call: bool = False


class Reset(Event, frozen=True):
    """The per-turn counts start again."""

    cause: Literal["prompt", "goal", "turn"] = "prompt"


class TurnStart(Event, frozen=True):
    pass


class TurnEnd(Event, frozen=True):
    reason: str = "completed"
    """The harness's word for it, or `stopped` if the sidecar ended the turn."""
    failure: str = ""
    """The code of the error that ended it, such as `RATE_LIMIT`."""


class Interrupted(Event, frozen=True):
    """The harness went away in mid-turn. It may come back and end the turn after all."""


class ModelDone(Event, frozen=True):
    model: str = ""
    purpose: str | None = None
    """Set for a call that is not a step of the turn: a title or a compaction."""
    finish: str = "stop"
    ms: int = 0
    first_chunk_ms: int | None = None
    usage: Usage = Usage()
    cost: int | None = 0
    """None if the model's price is unknown."""
    text_chars: int = 0
    """Visible text, trimmed."""
    provider: str = ""


class ModelRetry(Event, frozen=True):
    pass


class Compacted(Event, frozen=True):
    pass


class ToolDone(Event, frozen=True):
    call: Call
    outcome: Outcome = "ok"
    """`ok` and `error` are the body's. `denied` is by the sidecar, `refused` by anyone else."""
    exit: int = 0
    result: int = 0
    """A digest of the output."""
    empty: bool = False
    """A shell command printed nothing."""
    promoted: bool = False
    """The harness moved the command to the background at its timeout."""
    started: int = 0
    """When the body began, on the monotonic clock."""
    ms: int = 0
    denied_by: tuple[str, ...] = ()
    """The policies that denied the call or, when only observing, would have."""
    unchecked: bool = False

    @property
    def ran(self) -> bool:
        return self.outcome in ("ok", "error")

    @property
    def failed(self) -> bool:
        return self.outcome == "error" or self.exit != 0


class FollowupSent(Event, frozen=True):
    pass


class Gap(Event, frozen=True):
    """The sidecar missed something in this turn: an unanswered question, or events that the bridge dropped."""

    lost: int = 0
