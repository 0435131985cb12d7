"""Defines the events that a policy receives. Times are milliseconds; money is in billionths of a US dollar."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from policies.calls import Call as Call
from policies.calls import Kind as Kind
from policies.calls import Loss, Touched
from policies.calls import Outcome as Outcome
from policies.calls import Path as Path
from policies.facts import Facts
from policies.units import utc_time
from policies.windows import Window

Mode = Literal["enforce", "observe", "paused", "caps-only"]
Activity = Literal["model", "tool", "approval", "resuming", "held"]
Answer = Literal["", "allow", "deny", "stop", "nobody"]
"""What a person answered to an `Ask`. `nobody` says that no person could be asked."""
PERSON = "person"
"""Stands for a policy's name where a person decided."""
Scalar = str | int | float | bool


class Phrases(Struct, frozen=True, gc=False):
    """What a policy tells the model to do, in one harness's terms. The defaults name no tool, so they suit any.

    Each is part of a sentence, with no capital and no full stop.
    """

    run_in_background: str = "in the background, and read its output later"
    """Follows "Run it": how to start a shell command without waiting for it, and how to get its output."""
    wait_between_polls: str = "sleep between polls, as in `sleep 30 && ...`"
    """Follows "If you are waiting for something,"."""
    command: str = "sidecar"
    """What a person types in the harness before `allow`, if its bridge has the ability `command`."""


class Origin(Struct, frozen=True, gc=False):
    """Where a session runs, and what its bridge can do."""

    host: str = ""
    """The bridge's login at the broker."""
    harness: str = ""
    abilities: frozenset[str] = frozenset({"deny", "notice", "stop", "followup", "step"})
    """The commands that the bridge carries out, and `step` if it asks before each model step."""
    phrases: Phrases = Phrases()
    remote: bool = False
    """The host has joined a team, so the daemon's settings file is somebody else's."""
    overridden: frozenset[str] = frozenset()
    """The settings, as `budget.max_files`, that an override or a job has set for this session."""


class Grant(Struct, frozen=True, gc=False, omit_defaults=True):
    """All that a person has granted one prompt, beyond the limits in the settings."""

    files: int = 0
    mutations: int = 0
    size: int = 0
    """Bytes."""
    money: int = 0
    """To spend past the caps on a prompt, a session and a job."""
    shared_money: int = 0
    """To spend past the other caps. Only the daemon's own login can grant it."""
    quota: int = 0
    """Above 0, the caps on usage windows are lifted."""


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
    root: str = ""
    """The session at the top of this one's tree."""
    prompt: int = 0
    """Which of the tree's prompts the session works on, from 1."""
    job: str = ""
    """The id of the `sidecar exec` that started the session."""
    grant: Grant = Grant()
    mode: Mode = "enforce"
    """Only with `enforce` are commands carried out. `caps-only` is a pause that keeps the spend caps."""
    windows: tuple[Window, ...] = ()
    """The usage windows of a subscription that the session's next request counts on, as they were last read."""
    clock_time: Callable[[int, int], str] = utc_time
    """Spells a time in the configured zone, for a person who reads it at a second time."""


class Usage(Struct, frozen=True, gc=False):
    """Counts of tokens. `input` leaves out the cache's; reasoning is inside `output`."""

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
    losses: tuple[Loss, ...] = ()
    """What the call would destroy for good, as the harness's machine has found."""
    answer: Answer = ""


class Step(Event, frozen=True):
    """Question: a model step is about to start."""

    model: str = ""
    priced: bool = True
    """False if the model is known to have no price."""


class ModelError(Event, frozen=True):
    """Question: a model request has failed, and the harness is about to give up the turn."""

    code: str = ""
    status: int = 0
    """The HTTP status, if there was one."""
    retry_after_ms: int = 0
    """Until the time that the provider has named, if it named one."""
    resumes_itself: bool = False
    """If the turn fails, the harness will go on at that time by itself."""


class CutOff(Event, frozen=True):
    """Question: a turn is about to end on a reply that was cut off."""

    queued: bool = False
    """Input is waiting for the next turn."""
    text: int = 0
    """A digest of the reply's text; 0 if it had none."""
    in_call: bool = False


class Reset(Event, frozen=True):
    """The counts start again: at a new prompt, at a goal's next round or, with `reset_at = "turn"`, at each turn.

    A prompt begins with a person's message or a scheduled run. A subagent joins it when it is given new work.
    """

    cause: Literal["prompt", "goal", "turn"] = "prompt"


class TurnStart(Event, frozen=True):
    """A turn has begun."""


class TurnEnd(Event, frozen=True):
    reason: str = "completed"
    """The harness's word for it, or `stopped` if the sidecar ended the turn."""
    failure: str = ""
    """The code of the error that ended it, such as `RATE_LIMIT`."""
    stopped_by: str = ""
    """The policy that stopped it, or `person` for `sidecar stop`."""
    stop_text: str = ""
    waited_ms: int = 0
    """How long the sidecar itself had the turn wait: in a hold, or before a retry or a followup."""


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
    estimated: bool = False
    """`cost` rests on an estimate: of the tokens, if the harness gave none, or of the price."""
    after_wait: bool = False
    """Since the step before, the agent has waited in a call that the harness does not report, as by polling a build."""


class WindowsRead(Event, frozen=True):
    """A reply has told how much of a subscription's usage windows is used."""

    windows: tuple[Window, ...] = ()
    week_percent: float | None = None
    """How far the weekly window has risen with this reply. None if it told nothing of that window."""
    overage: bool = False
    """The subscription's limit is reached, and the provider goes on for money."""


class ModelRetry(Event, frozen=True):
    resumed: bool = False
    """The retry is the sidecar's, after the harness's own were spent."""


class Compacted(Event, frozen=True):
    """The harness has replaced the conversation with a summary."""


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


class FilesChanged(Event, frozen=True):
    """Checkpoints have shown what a command changed. It comes before that call's `ToolDone`, or later for a command
    that runs on in the background. What git ignores, and what a switch, pull, merge or stash did, is left out."""

    changed: Touched = Touched()
    undo: str = ""
    """The id by which `sidecar undo` knows the prompt."""
    discarded: Touched = Touched()
    """The files that lost changes which a person had made and not committed."""


class FollowupSent(Event, frozen=True):
    """The harness has sent the text of a `Followup`."""


class Granted(Event, frozen=True):
    """A person has let the prompt go on. `ctx.grant` includes what they gave."""


class Tick(Event, frozen=True):
    """Time has passed in a running turn; `ctx.at` is the daemon's clock. Only a policy that names it gets it."""

    activity: Activity = "model"
    quiet_ms: int = 0
    """Since the session's latest event."""
    tree_quiet_ms: int = 0
    """Since the latest event of any running session in its tree."""


class Gap(Event, frozen=True):
    """The sidecar missed something in this turn: an unanswered question, or events that the bridge dropped."""

    lost: int = 0
