"""Defines `TurnRecord`, one turn in the ledger. Its JSON form is what `sidecar turns --json` prints."""

from decimal import Decimal

from msgspec import Struct

from policies.facts import AdviceKind


class Tokens(Struct, frozen=True, gc=False, rename="camel"):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    total: int = 0


class ModelUse(Struct, frozen=True, gc=False, rename="camel"):
    """One model's share of a turn."""

    model: str
    provider: str = ""
    calls: int = 0
    tokens: Tokens = Tokens()
    cost_usd: Decimal | None = None


class SlowCall(Struct, frozen=True, gc=False):
    tool: str
    ms: int


class TurnRecord(Struct, frozen=True, gc=False, rename="camel", kw_only=True):
    at: int
    """The turn's end, in milliseconds since the Unix epoch. Printed as an ISO 8601 time."""
    session: str
    turn: int
    started_at: int = 0
    total_ms: int = 0
    model_ms: int = 0
    tool_ms: int = 0
    other_ms: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    retries: int = 0
    errors: int = 0
    slowest: tuple[str, ...] = ()
    """Up to three calls, as `bash 6.2s`."""
    blocked: int = 0
    by_step: int = 0
    by_retry: int = 0
    by_slow: int = 0
    gate: int = 0
    gate_source: str = ""
    suggestion: str = ""
    """Empty while the advice's kind is muted."""
    advice_kind: AdviceKind = "balanced"
    reason: str = ""
    first_chunk_ms: int | None = None
    model: str = ""
    tokens: Tokens = Tokens()
    cost_usd: Decimal | None = None
    """An estimate. None if any of the turn's model calls has no known price."""
    parent: str | None = None
    project: str = ""
    denials: dict[str, int] = {}
    """Denied calls by policy. One call that two policies denied counts under both, and once in `blocked`."""
    would_deny: dict[str, int] = {}
    """The same for calls that ran because the sidecar was only observing."""
    unchecked: int = 0
    """Calls that ran with no answer from the daemon."""
    gap: bool = False
    """A question went unanswered, or events were lost."""
    lost_events: int = 0
    imported: bool = False
    harness: str = ""
    models: tuple[ModelUse, ...] = ()
    """They add up to `tokens` and `cost_usd`. Titles and compactions are among their calls."""
    failure: str = ""
    """The code of the error that ended the turn, if one did."""
    slowest_calls: tuple[SlowCall, ...] = ()
    """`slowest`, in numbers."""
    host: str = ""
    root: str = ""
    prompt: int = 0
    """With `root`, it names the prompt that the turn belongs to. 0 if that is not known."""
    job: str = ""
    estimated: bool = False
    """Some of its cost rests on an estimate: of tokens that the harness did not count, or of a price."""
    incomplete: bool = False
    """Its tokens and cost may be short: events were lost, or the harness went away in mid-turn."""
    stopped_by: str = ""
    """The policy that stopped it, or `person`."""
    resumes: int = 0
    """How often the sidecar had a failed request tried again."""
    continued: bool = False
    """The sidecar began it, to go on from a reply that was cut off."""
    paused: bool = False
    observed: bool = False
    """As with `paused`: for some of it, no command was carried out."""
    from_log: bool = False
    """It was read from the harness's own log, and no policy saw it."""
    mended_usd: Decimal | None = None
    """If the live record was short and the harness's log has filled it in, the part of `cost_usd` that this added."""
    changed_files: int | None = None
    """The different files that the turn changed. None in a record from before they were counted."""
    week_percent: float | None = None
    """About how many points of a subscription's weekly window it took. None if no reply told of that window."""
