"""A night and its summary, as the daemon answers them. `--json` prints the tagged types as they are."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from policies.events import Scalar
from sidecar.protocol.checks import JobEnding

NeedKind = Literal["damage", "waiting", "stopped", "failed", "unfinished", "unguarded", "refused"]
"""The most urgent first."""


class NightNow(Struct, rename="camel", tag="night", tag_field="type"):
    since: str
    until: str
    running: bool
    spent_usd: Decimal
    """Between `since` and `until` alone."""
    limit_usd: Decimal | None
    week_percent: float
    limit_week_percent: float | None
    estimated: bool = False
    unpriced: bool = False


class NightAnswer(Struct):
    night: NightNow | None
    """The latest, if there ever was one."""
    timezone: str
    began: bool = False
    ended: bool = False
    """Both say what this request did."""
    loosens: str = ""
    """What only a person may do, if the request was not carried out for that reason."""
    awake_fault: str = ""
    """Why the machine cannot be kept awake."""


class Decided(Struct):
    """A decision, with the figures from which a page words it in the person's language."""

    id: int
    at: int
    policy: str
    command: str
    status: str
    tool: str | None
    text: str
    figures: dict[str, Scalar]


class Need(Struct, rename="camel", tag="need", tag_field="type"):
    """Something that waits for the person."""

    kind: NeedKind
    session: str
    host: str
    harness: str
    project: str
    text: str
    advice: str
    commands: list[str]
    undo: str = ""
    """For damage, the id by which `sidecar undo` knows the prompt."""
    prompt: int = 0
    decisions: list[Decided] = []
    """Those that `text` tells of."""


class PromptDone(Struct, rename="camel", tag="prompt", tag_field="type"):
    """One prompt, with its continuations and subagents."""

    session: str
    prompt: int
    host: str
    harness: str
    project: str
    started_at: str
    ending: str
    """The `reason` of its last turn, or else `running`, `approval`, `held` or `resuming`."""
    outcome: str
    """The same in words."""
    worked_ms: int
    waited_ms: int
    """The time in which neither the model nor a tool ran."""
    cost_usd: Decimal
    """Of the models whose price is known."""
    tokens: int
    week_percent: float | None
    changed_files: int | None
    turns: int
    continuations: int
    resumes: int
    denials: int
    stopped_by: str
    failure: str
    estimated: bool
    unpriced: bool
    incomplete: bool
    job: str
    job_ending: JobEnding | None


class Total(Struct, rename="camel", tag="total", tag_field="type"):
    since: str
    until: str
    prompts: int
    finished: int
    running: int
    worked_ms: int
    waited_ms: int
    cost_usd: Decimal
    tokens: int
    week_percent: float | None
    changed_files: int
    estimated: bool
    unpriced: bool
    incomplete: bool


class Recap(Struct):
    """What `sidecar summary` shows."""

    needs: list[Need]
    prompts: list[PromptDone]
    """The latest ones, if `total` counts more."""
    total: Total
    night: NightNow | None
    """The night that it is about, if it is about one."""
    timezone: str
