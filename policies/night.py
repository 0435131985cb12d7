"""Stops all work once the total of a `sidecar night` is used up. The night itself is a fact, and has no settings.

It always stops and never holds, since work that was held would go on with no total as soon as the night ended.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from policies import spend
from policies.commands import Alert, Commands, Figures, Notice, Stop
from policies.events import Context, Event, ModelDone, Step, ToolCall, WindowsRead
from policies.facts import Facts, Night
from policies.policy import Policy
from policies.units import digest, dollars, to_usd
from policies.windows import percent
from policies.wording import how_to_restart


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    since: int = 0
    """The start of the night that the rest belongs to."""
    spent: int = 0
    estimated: bool = False
    unpriced: bool = False
    week_percent: float = 0
    """The points that all subscriptions' weekly windows have risen by, added up."""
    told: frozenset[int] = frozenset()
    """A digest of each alert that was raised, and of each session's notice."""

    def of(self, night: Night) -> "State":
        return self if self.since == night.since else State(night.since)


class Use(NamedTuple):
    """How much of one of the night's limits is used."""

    share: float
    text: str
    flag: str
    """Raises the limit to above what is used."""
    figures: Figures


def uses(state: State, facts: Facts) -> Iterator[Use]:
    night, state = facts.night, state.of(facts.night)
    if limit := night.money:
        spent = state.spent + facts.spent_in_logs.get(night.log_key, 0)
        text = f"about {dollars(to_usd(spent))} of {dollars(to_usd(limit))} spent tonight"
        higher = to_usd(limit * max(2, spent // limit + 1))
        figures: Figures = {"spent_usd": f"{to_usd(spent):f}", "limit_usd": f"{to_usd(limit):f}"}
        yield Use(spent / limit, text + ", in part estimated" * state.estimated, f"--usd {higher:f}", figures)
    if points := night.week_percent:
        used = state.week_percent
        text = f"about {percent(used)} of the week taken tonight, of {percent(points)} allowed"
        flag = f"--week-percent {min(100, points * max(2, used // points + 1)):g}"
        yield Use(used / points, text, flag, {"used_percent": used, "limit_percent": points})


def decide(settings: spend.Settings, state: State, event: Event) -> tuple[State, Commands]:
    ctx, night = event.ctx, event.ctx.facts.night
    runs = night.runs_at(ctx.at)
    # Events may come from a spool after the end. A running night does not look at its start: a clock can be put back.
    if not (runs or night.since <= ctx.at < night.until):
        return state, ()
    state = _count(state.of(night), event)
    use = max(uses(state, ctx.facts), key=lambda each: each.share, default=None)
    if not (runs and use) or use.share * 100 < spend.NOTICE_PERCENT:
        return state, ()
    limits = f"{night.money} {night.week_percent}"
    state, commands = _once(state, f"{limits} {use.share >= 1}", _alert(use, ctx))
    if not isinstance(event, Step | ToolCall):
        return state, commands
    if use.share >= 1:
        text = f"Stopped by dsh-sidecar: spend cap reached for the night, {use.text}."
        return state, (Stop(text, use.figures, f"To go on, {_how_to_raise(use, ctx)}."), *commands)
    text = f"The night's total is nearly used: {use.text}. Wrap up: finish this step and report what remains."
    if len(state.told) < spend.NOTICES_KEPT:
        state, notice = _once(state, f"{limits} {ctx.origin.host}/{ctx.session}", Notice(text, use.figures))
        commands = (*notice, *commands)
    return state, commands


def _count(state: State, event: Event) -> State:
    match event:
        case ModelDone(cost=None):
            return replace(state, unpriced=True)
        case ModelDone(cost=int(cost)) if cost:
            return replace(state, spent=state.spent + cost, estimated=state.estimated or event.estimated)
        case WindowsRead(week_percent=points) if points:
            return replace(state, week_percent=round(state.week_percent + points, 2))
    return state


def _once(state: State, cause: str, command: Alert | Notice) -> tuple[State, Commands]:
    if (mark := digest(cause)) in state.told:
        return state, ()
    return replace(state, told=state.told | {mark}), (command,)


def _alert(use: Use, ctx: Context) -> Alert:
    text = f"{use.text[0].upper()}{use.text[1:]}."
    if use.share < 1:
        remedy = f"Agents are told to wrap up. For more, run `sidecar night {use.flag}`."
        return Alert(text, use.figures, "cap_near", remedy, "the night's total is nearly used")
    remedy = f"All agents are stopped. To go on, {_how_to_raise(use, ctx)}."
    if ctx.mode not in ("enforce", "caps-only"):
        remedy = "It is not enforced just now, so work goes on."
    return Alert(text, use.figures, "cap", remedy, "the night's total is used up")


def _how_to_raise(use: Use, ctx: Context) -> str:
    where = " on the daemon's machine" if ctx.origin.remote else ""
    return f"run `sidecar night {use.flag}` or `sidecar night --end`{where}, and {how_to_restart(ctx)}"


EVENTS = (ModelDone, WindowsRead, Step, ToolCall)
POLICY = Policy("night", decide, spend.Settings, State, EVENTS, "global", "spend", is_cap=True, calls_for_steps=True)
