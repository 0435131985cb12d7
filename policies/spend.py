"""`[spend]`: caps in money. One policy for each scope that a cap can have; they share a name and a table."""

from decimal import Decimal
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from policies.commands import Alert, Commands, Figures, Notice, Stop
from policies.events import Event, ModelDone, Step, ToolCall
from policies.policy import Policy, Scope, Table
from policies.units import digest, dollars, remember, to_nano, to_usd

NOTICE_PERCENT = 80
PERIODS = 16
"""Tallies kept, so that a call reported after midnight is still charged to its own day."""
TOLD = 1024
"""Sessions that get the notice for one cap and period. Later ones go without, and the cap holds all the same."""

Usd = Annotated[float, Meta(ge=0.000001, le=1e9)] | None


class Settings(Table, frozen=True):
    max_usd_per_prompt: Usd = None
    max_usd_per_session: Usd = None
    max_usd_per_day: Usd = None
    max_usd_per_month: Usd = None
    max_usd_per_project_day: Usd = None


class Cap(Struct, frozen=True):
    """One of the caps: its setting, whose spending it counts over what period, and the words for that."""

    key: str
    scope: Scope
    period: Literal["", "day", "month"]
    spender: str
    renewal: str

    def limit(self, settings: Settings) -> int:
        """The cap in billionths of a dollar, or 0 if it is not set."""
        usd = getattr(settings, self.key)
        return 0 if usd is None else to_nano(Decimal(str(usd)))

    def tally_key(self, day: str) -> str:
        return day[:7] if self.period == "month" else day if self.period else ""


CAPS = (
    Cap("max_usd_per_prompt", "prompt", "", "this prompt", "send a new message"),
    Cap("max_usd_per_session", "tree", "", "this session", "start a new session"),
    Cap("max_usd_per_project_day", "project", "day", "this project today", "wait until tomorrow"),
    Cap("max_usd_per_day", "global", "day", "all sessions today", "wait until tomorrow"),
    Cap("max_usd_per_month", "global", "month", "all sessions this month", "wait until next month"),
)


class Tally(Struct, frozen=True, gc=False, omit_defaults=True):
    """What was spent against one cap in one period, and who has been told."""

    spent: int = 0
    limit: int = 0
    """The limit that `told` and `alerted` refer to. Changing a cap arms both again."""
    told: frozenset[int] = frozenset()
    alerted: bool = False
    unpriced: str = ""
    """The last model that was warned of."""


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    tallies: dict[str, Tally] = {}

    def tally(self, cap: Cap, day: str) -> Tally:
        return self.tallies.get(cap.tally_key(day)) or Tally()


def decide(caps: tuple[Cap, ...], settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    commands: Commands = ()
    for cap in caps:
        before, limit = state.tally(cap, event.ctx.day), cap.limit(settings)
        if isinstance(event, ModelDone):
            after, more = _charge(cap, limit, before, event)
        else:
            after, more = _check(cap, limit, before, event)
        if after is not before:
            state = State(remember(state.tallies, cap.tally_key(event.ctx.day), after, PERIODS))
        commands += more
    return state, commands


def _charge(cap: Cap, limit: int, tally: Tally, event: ModelDone) -> tuple[Tally, Commands]:
    if event.cost:
        return replace(tally, spent=tally.spent + event.cost), ()
    if event.cost is None and limit and tally.unpriced != event.model:
        warning = f"{cap.key} cannot count {event.model}: its price is unknown. Add it under [prices.models]."
        return replace(tally, unpriced=event.model), (Alert(warning, {"cap": cap.key, "model": event.model}),)
    return tally, ()


def _check(cap: Cap, limit: int, tally: Tally, event: Event) -> tuple[Tally, Commands]:
    if not limit or tally.spent * 100 < limit * NOTICE_PERCENT:
        return tally, ()
    if tally.limit != limit:
        tally = Tally(tally.spent, limit, unpriced=tally.unpriced)
    figures: Figures = {"cap": cap.key, "spent_usd": f"{to_usd(tally.spent):f}", "limit_usd": f"{to_usd(limit):f}"}
    used = f"about {dollars(to_usd(tally.spent))} of {dollars(to_usd(limit))} spent by {cap.spender}"
    if tally.spent < limit:
        session = digest(event.ctx.session)
        if session in tally.told or len(tally.told) >= TOLD:
            return tally, ()
        notice = f"Spend cap nearly reached: {used} ({cap.key}). Wrap up: finish this step and report what remains."
        return replace(tally, told=tally.told | {session}), (Notice(notice, figures),)
    if not isinstance(event, Step):
        return tally, ()
    stop = Stop(
        f"Stopped by dsh-sidecar: spend cap reached, {used}. To go on, {cap.renewal}, "
        f"or raise {cap.key} under [spend] in sidecar.toml, which takes effect at once.",
        figures,
    )
    if tally.alerted:
        return tally, (stop,)
    return replace(tally, alerted=True), (stop, Alert(f"Spend cap reached: {used} ({cap.key}).", figures))


def _events(caps: tuple[Cap, ...], settings: Settings) -> tuple[type[Event], ...]:
    # Spending is counted with no cap too, so that a cap set at noon knows of the morning.
    # A notice on a tool's question reaches the model one step sooner than one on the step's.
    return (ModelDone, Step, ToolCall) if any(cap.limit(settings) for cap in caps) else (ModelDone,)


def _policy(scope: Scope) -> Policy[Settings, State]:
    caps = tuple(cap for cap in CAPS if cap.scope == scope)
    return Policy("spend", partial(decide, caps), Settings, State, partial(_events, caps), scope)


POLICIES = {scope: _policy(scope) for scope in dict.fromkeys(cap.scope for cap in CAPS)}
