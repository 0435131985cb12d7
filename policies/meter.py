"""`[meter]`: one ledger record for every turn, however it ends."""

from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from policies import advice
from policies.calls import Touched
from policies.commands import Commands, Record
from policies.events import (
    Context,
    Event,
    FilesChanged,
    FollowupSent,
    Gap,
    Interrupted,
    ModelDone,
    ModelRetry,
    ToolDone,
    TurnEnd,
    TurnStart,
    Usage,
    WindowsRead,
)
from policies.policy import Policy, Table
from policies.record import ModelUse, SlowCall, Tokens, TurnRecord
from policies.units import duration, to_usd

SLOWEST = 3
OPEN_SPANS = 16
"""Spans kept to merge with calls that are reported later. A harness overlaps about ten calls at most."""
IDLE_FLOOR_MS = 2000
"""Less idle time than this is the harness's own work."""
MODELS = 16
"""Models that a turn tells apart. Any further ones are counted together, with no name."""
FILES_KEPT = 512
"""Changed files that a turn tells apart. A further one counts each time that it changes."""

Span = tuple[int, int]


class Settings(Table, frozen=True):
    pass


class Share(Struct, frozen=True, gc=False, array_like=True):
    """What one model has used of a turn."""

    model: str = ""
    provider: str = ""
    calls: int = 0
    usage: Usage = Usage()
    cost: int | None = 0


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    """The running turn, or else the last one."""

    VERSION: ClassVar[int] = 2

    turn: int = 0
    reason: str = ""
    """Empty while the turn runs."""
    started_at: int = 0
    started: int = 0
    latest: int = 0
    """The monotonic time of the turn's latest event."""
    model_ms: int = 0
    model_calls: int = 0
    first_chunk_ms: int | None = None
    model: str = ""
    usage: Usage = Usage()
    cost: int | None = 0
    tool_ms: int = 0
    spans: tuple[Span, ...] = ()
    tool_calls: int = 0
    slowest: tuple[tuple[int, str], ...] = ()
    retries: int = 0
    errors: int = 0
    blocked: int = 0
    denials: dict[str, int] = {}
    would_deny: dict[str, int] = {}
    unchecked: int = 0
    gap: bool = False
    lost: int = 0
    shares: tuple[Share, ...] = ()
    failure: str = ""
    stopped_by: str = ""
    waited_ms: int = 0
    estimated: bool = False
    resumes: int = 0
    continued: bool = False
    continuing: bool = False
    """A followup was sent, so the next turn is a continuation."""
    unenforced: frozenset[str] = frozenset()
    """The modes other than `enforce` that the turn has run in."""
    files: frozenset[int] = frozenset()
    more_files: int = 0
    week_percent: float | None = None

    @staticmethod
    def upgrade(stored: dict[str, Any], version: int) -> dict[str, Any]:
        """Version 1 kept only a turn's totals, which go to its latest model."""
        if not any(stored.get("usage", {}).values()):
            return stored
        share = [stored.get("model", ""), "", stored.get("model_calls", 0), stored["usage"], stored.get("cost", 0)]
        return stored | {"shares": [share]}


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    ctx = event.ctx
    running = state.turn > 0 and not state.reason
    if running and ctx.mode != "enforce" and ctx.mode not in state.unenforced and not isinstance(event, TurnStart):
        state = replace(state, unenforced=state.unenforced | {ctx.mode})
    match event:
        # These two are nearly all events, and each case that is tried takes time.
        case ToolDone():
            return _tool(state, event) if running else state, ()
        case ModelDone() if running:
            return _model(_charge(state, event), event), ()
        case TurnStart():
            fresh = State(ctx.turn, started_at=ctx.at, started=ctx.mono, latest=ctx.mono, continued=state.continuing)
            if not state.turn:
                return replace(
                    fresh, usage=state.usage, cost=state.cost, shares=state.shares, estimated=state.estimated
                ), ()
            return fresh, (Record(record(state, ctx, "interrupted")),) if running else ()
        # A title or a compaction can finish between turns. Its cost goes to the turn before, or else to the first.
        case ModelDone():
            state = _charge(state, event)
            return state, (Record(record(state, ctx, state.reason)),) if state.turn else ()
        case Gap() if event.lost and state.reason:
            state = replace(state, gap=True, lost=state.lost + event.lost)
            return state, (Record(record(state, ctx, state.reason)),)
        case FilesChanged() if state.turn:  # a background command's may come after the turn's end
            state = _changed(state, event.changed)
            return state, () if running else (Record(record(state, ctx, state.reason)),)
        case WindowsRead() if state.turn and event.week_percent is not None:
            share = round((state.week_percent or 0) + event.week_percent, 2)
            if share != state.week_percent:
                state = replace(state, week_percent=share)
                return state, () if running else (Record(record(state, ctx, state.reason)),)
        case FollowupSent():
            return replace(state, continuing=True), ()
        case _ if not running:
            return state, ()
        case ModelRetry():
            return replace(state, retries=state.retries + 1, resumes=state.resumes + event.resumed), ()
        case Gap():
            return replace(state, gap=True, lost=state.lost + event.lost), ()
        case Interrupted():
            return state, (Record(record(state, ctx, "interrupted")),)
        case TurnEnd():
            errors = state.errors + (event.reason == "error")
            state = replace(
                state,
                reason=event.reason,
                failure=event.failure,
                stopped_by=event.stopped_by,
                waited_ms=event.waited_ms,
                latest=ctx.mono,
                errors=errors,
                spans=(),
            )
            # A command that a person typed is a turn to some harnesses, but no work.
            return state, () if event.reason == "command" else (Record(record(state, ctx, event.reason)),)
    return state, ()


def _charge(state: State, event: ModelDone) -> State:
    shares, name = state.shares, (event.model, event.provider)
    names = [(share.model, share.provider) for share in shares]
    if name not in names and len(names) >= MODELS:
        name = ("", "")
    at = names.index(name) if name in names else len(names)
    share = shares[at] if at < len(shares) else Share()
    share = Share(*name, share.calls + 1, share.usage + event.usage, _add(share.cost, event.cost))
    return replace(
        state,
        usage=state.usage + event.usage,
        cost=_add(state.cost, event.cost),
        shares=(*shares[:at], share, *shares[at + 1 :]),
        estimated=state.estimated or event.estimated,
    )


def _add(cost: int | None, more: int | None) -> int | None:
    return None if cost is None or more is None else cost + more


def _tokens(usage: Usage) -> Tokens:
    return Tokens(usage.input, usage.output, usage.cache_read, usage.cache_write, usage.total)


def _use(share: Share) -> ModelUse:
    cost = None if share.cost is None else to_usd(share.cost)
    return ModelUse(share.model, share.provider, share.calls, _tokens(share.usage), cost)


def _model(state: State, event: ModelDone) -> State:
    if event.purpose:
        return state
    return replace(
        state,
        latest=event.ctx.mono,
        model_ms=state.model_ms + event.ms,
        model_calls=state.model_calls + 1,
        first_chunk_ms=event.first_chunk_ms if state.first_chunk_ms is None else state.first_chunk_ms,
        model=event.model,
        spans=(),
    )


def _tool(state: State, event: ToolDone) -> State:
    if event.outcome == "denied":
        return replace(state, blocked=state.blocked + 1, denials=_tally(state.denials, event.denied_by))
    if event.denied_by:
        state = replace(state, would_deny=_tally(state.would_deny, event.denied_by))
    if not event.ran:
        return state
    if event.unchecked:
        state = replace(state, unchecked=state.unchecked + 1)
    call = event.call
    if (call.writes or call.touched) and event.outcome == "ok" and not call.measured:
        state = _changed(state, call.changed)
    if call.nested:
        return state
    spans, added = _cover(state.spans, event.started, event.started + event.ms)
    slowest = state.slowest
    if len(slowest) < SLOWEST or event.ms > slowest[-1][0]:
        slowest = tuple(sorted((*slowest, (event.ms, call.tool)), reverse=True)[:SLOWEST])
    return replace(
        state,
        latest=event.ctx.mono,
        tool_ms=state.tool_ms + added,
        spans=spans,
        tool_calls=state.tool_calls + 1,
        slowest=slowest,
        errors=state.errors + (event.outcome == "error"),
    )


def _changed(state: State, changed: Touched) -> State:
    new = [key for key in dict.fromkeys(path.key for path in changed.files) if key not in state.files]
    if not (new or changed.more):
        return state
    kept = new[: FILES_KEPT - len(state.files)]
    more = state.more_files + changed.more + len(new) - len(kept)
    return replace(state, files=state.files.union(kept), more_files=more)


def _tally(counts: dict[str, int], names: tuple[str, ...]) -> dict[str, int]:
    return counts | {name: counts.get(name, 0) + 1 for name in names}


def _cover(spans: tuple[Span, ...], start: int, end: int) -> tuple[tuple[Span, ...], int]:
    """Merges a span into disjoint ones, and says how much time it adds to them."""
    apart, covered = [], 0
    for low, high in spans:
        if high < start or low > end:
            apart.append((low, high))
        else:
            start, end, covered = min(start, low), max(end, high), covered + high - low
    return (*apart[-OPEN_SPANS:], (start, end)), end - start - covered


def record(state: State, ctx: Context, reason: str) -> TurnRecord:
    total = max(0, state.latest - state.started)
    # Each part is rounded by itself, so together they can pass the total by a millisecond or two.
    model = min(state.model_ms, total)
    tool = min(state.tool_ms, total - model)
    at = state.started_at + total
    # The sidecar's own waits are nothing to advise on, and a reply of one step cannot take fewer.
    kind = advice.kind_for(max(total - state.waited_ms, model + tool), model, tool, state.retries + state.errors)
    brief = total - state.waited_ms - model - tool < IDLE_FLOOR_MS
    if (kind == "model" and state.model_calls <= 1) or (kind == "idle" and brief):
        kind = "balanced"
    gate = ctx.facts.gate_at(at)
    return TurnRecord(
        at=at,
        session=ctx.session,
        turn=state.turn,
        started_at=state.started_at,
        total_ms=total,
        model_ms=model,
        tool_ms=tool,
        other_ms=total - model - tool,
        model_calls=state.model_calls,
        tool_calls=state.tool_calls,
        retries=state.retries,
        errors=state.errors,
        slowest=tuple(f"{name} {duration(ms)}" for ms, name in state.slowest),
        blocked=state.blocked,
        by_step=state.denials.get("step_gate", 0),
        by_retry=state.denials.get("retry", 0),
        by_slow=state.denials.get("slow", 0),
        gate=gate.limit,
        gate_source=gate.source,
        suggestion="" if ctx.facts.is_muted(kind, at) else advice.SUGGESTIONS[kind],
        advice_kind=kind,
        reason=reason,
        first_chunk_ms=state.first_chunk_ms,
        model=state.model,
        tokens=_tokens(state.usage),
        cost_usd=None if state.cost is None else to_usd(state.cost),
        parent=ctx.parent,
        project=ctx.project,
        denials=state.denials,
        would_deny=state.would_deny,
        unchecked=state.unchecked,
        gap=state.gap,
        lost_events=state.lost,
        harness=ctx.origin.harness,
        models=tuple(map(_use, state.shares)),
        failure=state.failure,
        host=ctx.origin.host,
        root=ctx.root,
        prompt=ctx.prompt,
        job=ctx.job,
        estimated=state.estimated,
        incomplete=state.lost > 0 or reason == "interrupted",
        stopped_by=state.stopped_by,
        resumes=state.resumes,
        continued=state.continued,
        paused=bool(state.unenforced - {"observe"}),
        observed="observe" in state.unenforced,
        slowest_calls=tuple(SlowCall(tool, ms) for ms, tool in state.slowest),
        changed_files=len(state.files) + state.more_files,
        week_percent=state.week_percent,
    )


POLICY = Policy(
    "meter",
    decide,
    Settings,
    State,
    (TurnStart, TurnEnd, Interrupted, ModelDone, ModelRetry, ToolDone, FilesChanged, Gap, FollowupSent, WindowsRead),
)
