"""Defines the part of a thread's state that is kept in a file, for the next gateway."""

from msgspec import Struct

from policies.events import Outcome
from sidecar.protocol import wire


class Call(Struct):
    tool: str
    outer: str
    started: int
    is_shell: bool
    turn_id: str
    unchecked: bool = False
    asked_person: bool = False
    exit: int | None = None
    undecided: bool = False
    """Its hook has had no leave to run it. An interrupt may have killed that hook."""
    ran_at: int = 0
    """When it began to run, after any approval, if the harness's log says so."""

    @property
    def last_outcome(self) -> Outcome:
        """Returns how it ended, if its turn ends with no hook for that. A command that nobody waited for has none."""
        if self.asked_person or (self.undecided and self.exit is None):
            return "refused"
        return "ok" if self.is_shell else "error"


class Failure(Struct, frozen=True):
    """Why a model request has failed a turn."""

    code: str = ""
    status: int = 0
    retry_at: int = 0
    """The time that the provider named, if any."""


class Restart(Struct):
    """A turn that has ended in the harness and may yet go on, as `restarting.py` describes."""

    turn_id: str
    reason: str
    """`error`, `max-tokens`, or `aborted` for one that we end at a hold."""
    at: int
    failure: Failure = Failure()
    verdict: wire.Command | None = None
    due: int = 0
    held: bool = False
    interrupted: bool = False
    launched: int = 0
    """When the next turn was asked for."""
    has_prompt: bool = False


class Saved(Struct):
    """The part of a thread's state that is kept in a file, for the next gateway."""

    id: str
    parent: str | None
    cwd: str = ""
    job: str = ""
    pid: int = 0
    born: float = 0
    """When that process started."""
    transcript: str = ""
    offset: int = 0
    """The daemon has acknowledged the lines before it."""
    turns: dict[str, int] = {}
    """Our numbers for the harness's ids, the latest last."""
    running: str = ""
    """The harness's id of the running turn."""
    heard_turn: str = ""
    """The turn of the latest hook. A later one, known from the log alone, may be another process's."""
    calls: dict[str, Call] = {}
    """The open ones."""
    hooked: list[str] = []
    """The latest calls whose `PreToolUse` was heard, and that were not denied."""
    unhooked: list[str] = []
    """The running turn's other calls that the log shows to have run, as when a hook was killed."""
    outcomes: list[wire.ToolDone] = []
    """Those that the daemon has not acknowledged. The next gateway sends them again, and a call ends only once."""
    stop: wire.Command | None = None
    """What ends the running turn, or ended the last."""
    refused_steps: int = 0
    """The steps that have been under way since a stop."""
    provider: str = ""
    tier: str = ""
    restart: Restart | None = None
    first_turn: str = ""
    """If we started the latest turn, the id of the turn that it goes on from."""
    turn_at: int = 0
    turn_offset: int = 0
    """With `turn_at`: how long the transcript was, and when, as a hook began the latest turn."""
    own_prompt: str = ""
    """The id of a turn that begins with a prompt of ours, until that prompt's hook is heard."""
