"""Defines the state that the engine itself stores for a session, a tree of subagents and a job."""

from typing import Any, Literal

from msgspec import Struct

from policies.changes import ChangeCount
from policies.events import Activity, Call, Grant
from sidecar.protocol.checks import JobEnding
from sidecar.store.pause import Pause


class OpenCall(Struct, gc=False, array_like=True):
    """A call that was asked about and has not ended."""

    call: Call
    denied_by: tuple[str, ...] = ()
    at: int = 0
    """When it was last asked about."""
    asked_by: tuple[str, ...] = ()
    """The policies that had the person asked. The others have let it pass, and do not count it again."""
    offer: Grant | None = None
    """What the person is offered, until they answer."""


class SessionState(Struct, gc=False, omit_defaults=True):
    root: str = ""
    """The session at the top of its tree. Empty until the session is announced."""
    parent: str | None = None
    project: str = ""
    workspace: str = ""
    home: str = ""
    """The harness's own folder, if the bridge has named it."""
    windows: bool = False
    prompt: int = 0
    turn: int = 0
    running: bool = False
    at: int = 0
    mono: int = 0
    calls: dict[str, OpenCall] = {}
    harness: str = ""
    """Empty, as `abilities` is None, if the bridge declared none."""
    abilities: frozenset[str] | None = None
    job: str = ""
    job_settings: str = ""
    """As JSON."""
    bridge: str = ""
    """Where the running turn was last heard from. Empty once that bridge has gone."""
    prompt_at: int = 0
    turn_at: int = 0
    """When the prompt and the turn began."""
    waiting: Literal["", "approval", "resuming", "held"] = ""
    waited_ms: int = 0
    """How long the sidecar has had this turn wait."""
    place: int = 0
    """How far the session's own log has been taken."""
    places: dict[str, int] = {}
    """The same for the latest few senders that number their own events, by `source`."""
    keys: tuple[int, ...] = ()
    """Those of the latest events that had one."""
    stop: tuple[str, str] | None = None
    """The policy and the text of the stop that this turn was given."""
    shells: dict[str, str] = {}
    """Where each shell that keeps its directory has moved to."""
    notice: str = ""
    """The daemon's own word to the person and the model, which goes with the next verdict."""
    refusal_turn: int = 0
    """The latest turn in which the person was alerted that the agent tried to loosen a guard."""
    provider: str = ""
    model: str = ""
    """Those of its latest step."""

    @property
    def asking(self) -> bool:
        """Whether a policy's question to the person is open."""
        return any(opened.offer for opened in self.calls.values())

    @property
    def activity(self) -> Activity:
        return self.waiting or ("approval" if self.asking else "tool" if self.calls else "model")


class Halt(Struct, frozen=True, gc=False, array_like=True):
    """A person's `sidecar stop`. It holds for every prompt up to this one, whichever session wakes in it."""

    prompt: int
    text: str
    decision: int


class TreeState(ChangeCount, gc=False, omit_defaults=True):
    prompts: int = 0
    """The number of the latest prompt, in whichever of the tree's sessions it began."""
    shared: int = 0
    """The latest prompt that a subagent has joined. The row of any later one can go as soon as it is left."""
    grants: dict[int, Grant] = {}
    """By prompt, for the latest few."""
    next_grant: Grant | None = None
    """Given while nothing ran, for the prompt that a person's next message begins."""
    halt: Halt | None = None
    pause: Pause | None = None
    read_in_prompt: int | None = None
    """The latest prompt in which a reply told of usage windows, or -1 if the latest reply told of none."""


class JobState(Struct, frozen=True, gc=False, omit_defaults=True):
    settings: dict[str, Any] = {}
    """By dotted key."""
    ending: JobEnding | None = None
    """None while the job runs, and if `sidecar exec` was killed."""
    ended_at: int = 0
    started_at: int = 0
