"""What `sidecar exec --check` and a bridge say to each other, and what the daemon is told of a job's ending."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from sidecar.protocol.wire import Count, Name

SOCKET_VARIABLE = "SIDECAR_JOB_CHECK"

CheckVerdict = Literal["passed", "failed", "not_run"]


class CheckRequest(Struct):
    """A root agent has said that it is done."""

    session: Name
    key: Name
    """The same each time that the bridge asks about one ending."""
    pid: Annotated[int, Meta(ge=0, lt=2**31)]
    """The harness's process."""


class CheckAnswer(Struct):
    running: bool = False
    """The bridge has to ask again."""
    text: str = ""
    """Sends the agent back to work. Empty if its turn may end."""


class JobEnding(Struct, frozen=True, rename="camel"):
    outcome: Name
    """`ok`, `failed`, `cap`, `guard`, `cut_off`, `unguarded` or `unfinished`."""
    exit_status: Count
    check: CheckVerdict | None = None
    """None for a job without `--check`."""
    rounds: Count = 0
