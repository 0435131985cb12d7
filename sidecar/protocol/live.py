"""The daemon's answers about running prompts, caps and jobs. `--json` prints these types as they are."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from policies.events import Activity
from sidecar.protocol.recap import NightNow


class Trouble(Struct, frozen=True):
    """Something that is wrong in the daemon just now. `sidecar doctor` prints it as one of its findings."""

    check: str
    status: Literal["warn", "fail"]
    detail: str
    remedy: str


class Share(Struct):
    used: int
    limit: int


class RunningPrompt(Struct, rename="camel", tag="session", tag_field="type"):
    session: str
    """The root of its tree."""
    host: str
    harness: str
    project: str
    state: Activity
    started_at: str
    age_ms: int
    cost_usd: Decimal
    """So far, of the calls whose price is known."""
    subagents: int
    """Those that are running."""
    budget: dict[str, Share]
    """`files`, `mutations` and `bytes`, each of the session that has used most. Empty if the budget is off."""
    paused: bool = False
    stopping: bool = False
    estimated: bool = False
    at_quota: bool = False
    prompt: int = 0
    """Its number in the session."""
    changed_files: int = 0
    asking: bool = False
    """The approval that it waits for is the sidecar's own question, which `allow` answers."""


class CapNow(Struct, rename="camel", tag="cap", tag_field="type"):
    cap: str
    spender: str
    """A host, a project or a session. Empty for a cap on everyone."""
    spent_usd: Decimal
    limit_usd: Decimal
    estimated: bool = False


class WindowNow(Struct, rename="camel", tag="window", tag_field="type"):
    """The last reading of one of a subscription's usage windows."""

    host: str
    harness: str
    window: str
    used_percent: float
    resets_at: str
    read_at: str
    age_ms: int
    runs_out_at: str | None
    """When it will be used up at the last hour's pace, if that is before its reset."""
    limit_percent: float | None
    """Its cap under `[quota]`."""


class Present(Struct):
    prompts: list[RunningPrompt]
    caps: list[CapNow]
    omitted: int = 0
    """Running prompts past the most that one answer lists."""
    windows: list[WindowNow] = []
    timezone: str = "UTC"
    night: NightNow | None = None
    """The one that runs."""


class JobSummary(Struct, rename="camel"):
    turns: int = 0
    cost_usd: Decimal = Decimal(0)
    """Of the calls whose price is known."""
    tokens: int = 0
    unpriced: bool = False
    estimated: bool = False
    incomplete: bool = False
    denials: dict[str, int] = {}
    stops: dict[str, int] = {}
    unguarded: bool = False
    ending: str = ""
    failure: str = ""
    running: int = 0
    """Sessions whose end the daemon has not heard yet."""
    alerts_waiting: int = 0
