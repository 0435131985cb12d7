"""The daemon's answers about running prompts, caps and jobs. `--json` prints these types as they are."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from policies.events import Activity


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


class CapNow(Struct, rename="camel", tag="cap", tag_field="type"):
    cap: str
    spender: str
    """A host, a project or a session. Empty for a cap on everyone."""
    spent_usd: Decimal
    limit_usd: Decimal
    estimated: bool = False


class Present(Struct):
    prompts: list[RunningPrompt]
    caps: list[CapNow]
    omitted: int = 0
    """Running prompts past the most that one answer lists."""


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
