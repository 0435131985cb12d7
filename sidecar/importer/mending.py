"""Fills in a live record that is short, from what the harness's log tells of the same turn."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from msgspec.structs import astuple, replace

from policies.meter import SLOWEST
from policies.record import ModelUse, Tokens, TurnRecord
from policies.units import duration, to_usd
from sidecar.importer.logged_turns import LoggedEvent, LoggedTurn
from sidecar.store.totals import known_cost

TITLES = ("title", "session-title")


def without_titles(turn: LoggedTurn) -> LoggedTurn:
    """Leaves out the estimate of a title, which must not take the place of what a bridge has measured."""
    titles = [LoggedEvent(reply, done) for reply, done in turn.requests() if done.purpose in TITLES]
    events = [each for each in turn.events if each not in titles]
    return replace(turn, events=events)


def mend(live: TurnRecord, logged: Sequence[TurnRecord]) -> TurnRecord | None:
    """Returns the live record with what it lacks, or None if the log adds nothing. No figure is ever lowered.

    A log may tell of one live turn as several, so `logged` has all of them, in order.
    """
    steps, uses = sum(turn.model_calls for turn in logged), _by_model(use for turn in logged for use in turn.models)
    has_more = sum(use.tokens.total for use in uses.values()) > live.tokens.total or steps > live.model_calls
    mended = _with_usage(live, uses) if has_more else live
    lacks_calls = sum(turn.tool_calls for turn in logged) > live.tool_calls + live.blocked
    if mended is live and not (live.incomplete or lacks_calls):
        return None
    # If it has lost steps and holds requests that no log shows, the log's larger share hides what those cost.
    is_whole = steps == live.model_calls or (steps > live.model_calls and _unlogged(live, logged) <= 0)
    if live.incomplete and live.mended_usd is not None and live.reason != "interrupted":
        is_whole = False  # an earlier mending could not tell either
    mended = replace(
        _with_work(mended, logged),
        model_calls=max(steps, live.model_calls),
        estimated=live.estimated or (mended is not live and any(turn.estimated for turn in logged)),
        incomplete=not is_whole or any(turn.incomplete for turn in logged),
    )
    if mended == live:
        return None
    added = to_usd(max(0, known_cost(mended) - known_cost(live)))
    return replace(mended, mended_usd=(live.mended_usd or 0) + added)


def _with_usage(live: TurnRecord, logged: dict[str, ModelUse]) -> TurnRecord:
    """Gives each model the larger of its two shares. If the log names the models otherwise, only its own count."""
    uses = dict(logged)
    if live.model in logged:
        for model, use in _by_model(live.models).items():
            uses[model] = max(use, logged.get(model, use), key=lambda each: each.tokens.total)
    whole = _total("", list(uses.values()))
    if whole.tokens.total <= live.tokens.total:
        return live
    return replace(live, models=tuple(uses.values()), tokens=whole.tokens, cost_usd=whole.cost_usd)


def _with_work(live: TurnRecord, logged: Sequence[TurnRecord]) -> TurnRecord:
    """Gives the record the log's calls, times and ending, where those tell more."""
    last = logged[-1]
    total = max(live.total_ms, last.at - live.started_at)
    model = min(total, max(live.model_ms, sum(turn.model_ms for turn in logged)))
    tool = min(total - model, max(live.tool_ms, sum(turn.tool_ms for turn in logged)))
    if (calls := sum(turn.tool_calls for turn in logged)) > live.tool_calls:
        slowest = sorted((call for turn in logged for call in turn.slowest_calls), key=lambda call: -call.ms)[:SLOWEST]
        spelled = tuple(f"{call.tool} {duration(call.ms)}" for call in slowest)
        live = replace(live, tool_calls=calls, slowest_calls=tuple(slowest), slowest=spelled)
    return replace(
        live,
        at=live.started_at + total,
        total_ms=total,
        model_ms=model,
        tool_ms=tool,
        other_ms=total - model - tool,
        model=live.model or last.model,
        reason=last.reason if live.reason == "interrupted" else live.reason,
    )


def _unlogged(live: TurnRecord, logged: Sequence[TurnRecord]) -> int:
    """Counts the live record's requests beside its steps, such as compactions, that the log lacks."""

    def beside_steps(turn: TurnRecord) -> int:
        return sum(use.calls for use in turn.models) - turn.model_calls

    return beside_steps(live) - sum(map(beside_steps, logged))


def _by_model(uses: Iterable[ModelUse]) -> dict[str, ModelUse]:
    grouped: dict[str, list[ModelUse]] = {}
    for use in uses:
        grouped.setdefault(use.model, []).append(use)
    return {model: _total(model, same) for model, same in grouped.items()}


def _total(model: str, uses: list[ModelUse]) -> ModelUse:
    tokens = Tokens(*map(sum, zip(*(astuple(use.tokens) for use in uses), strict=True)))
    costs = [use.cost_usd for use in uses if use.cost_usd is not None]
    cost = sum(costs, Decimal(0)) if len(costs) == len(uses) else None
    return ModelUse(model, uses[0].provider, sum(use.calls for use in uses), tokens, cost)
