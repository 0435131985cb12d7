"""`[spend]`: stops or holds work at a cap in dollars. Each scope of a cap has its own policy, under one name."""

from decimal import Decimal
from functools import partial
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

from policies.commands import Alert, Commands, Figures, Hold, Notice, Stop
from policies.events import Context, Event, ModelDone, Step, ToolCall
from policies.policy import Policy, Scope, Table
from policies.units import digest, dollars, remember, to_nano, to_usd
from policies.wording import command_for, how_to_raise, how_to_restart

NOTICE_PERCENT = 80
PERIODS_KEPT = 16
"""Days, and months, whose tallies are kept, so that a call reported late is still charged to its own."""
NOTICES_KEPT = 1024
"""Sessions that get the notice for one cap and period. Later ones go without, and the cap holds all the same."""
ALERTS_KEPT = 64
GRANTS_KEPT = 256
"""Prompts whose spending past one cap is followed."""

Usd = Annotated[float, Meta(ge=0.000001, le=1e9)] | None
Unpriced = Literal["alert", "estimate", "stop"]
UNPRICED = get_args(Unpriced)
"""From the loosest to the strictest."""


class Settings(Table, frozen=True):
    max_usd_per_prompt: Usd = None
    max_usd_per_session: Usd = None
    max_usd_per_day: Usd = None
    max_usd_per_month: Usd = None
    max_usd_per_project_day: Usd = None
    max_usd_per_host_day: Usd = None
    max_usd_per_host_month: Usd = None
    max_usd_per_job: Usd = None
    at_cap: Literal["stop", "wait"] = "stop"
    unpriced: Unpriced = "estimate"


class Cap(Struct, frozen=True):
    key: str
    scope: Scope
    period: Literal["", "day", "month"]
    spender: str
    renewal: str

    @property
    def shared(self) -> bool:
        """Whether other prompts count on this cap too. A host cannot grant itself past such a cap."""
        return bool(self.period)

    def limit(self, settings: Settings) -> int:
        """Returns the cap in billionths of a dollar, or 0 if it is not set."""
        usd = getattr(settings, self.key)
        return 0 if usd is None else to_nano(Decimal(str(usd)))

    def granted(self, ctx: Context) -> int:
        """Returns how far past the cap the prompt may spend, in billionths of a dollar."""
        return ctx.grant.shared_money if self.shared else ctx.grant.money

    def tally_key(self, day: str) -> str:
        return day[:7] if self.period == "month" else day if self.period else ""

    def spent_elsewhere(self, ctx: Context) -> int:
        """Returns what counts towards the cap beside its tally: what logs told of, and other daemons have counted."""
        logged = 0
        if ctx.facts.spent_in_logs:
            logged = ctx.facts.spent_in_logs.get(self.log_key(ctx.origin.host, ctx.project, ctx.root, ctx.day), 0)
        if not ctx.facts.spent_elsewhere or self.scope not in ("global", "host"):
            return logged
        whose = f"{ctx.origin.host}/" if self.scope == "host" else ""
        return logged + ctx.facts.spent_elsewhere.get(whose + self.tally_key(ctx.day), 0)

    def log_key(self, host: str, project: str, root: str, day: str) -> str:
        whose = project if self.scope == "project" else root if self.scope == "tree" else ""
        return f"{self.key}/{self.tally_key(day)}/{'' if self.scope == 'global' else host}/{whose}"


CAPS = (
    Cap("max_usd_per_prompt", "prompt", "", "this prompt", "send a new message"),
    Cap("max_usd_per_session", "tree", "", "this session", "start a new session"),
    Cap("max_usd_per_job", "job", "", "this job", "start a new job"),
    Cap("max_usd_per_project_day", "project", "day", "this project today", "wait until tomorrow"),
    Cap("max_usd_per_host_day", "host", "day", "this host today", "wait until tomorrow"),
    Cap("max_usd_per_host_month", "host", "month", "this host this month", "wait until next month"),
    Cap("max_usd_per_day", "global", "day", "all sessions today", "wait until tomorrow"),
    Cap("max_usd_per_month", "global", "month", "all sessions this month", "wait until next month"),
)


class Tally(Struct, frozen=True, gc=False, omit_defaults=True):
    spent: int = 0
    limit: int = 0
    """The first limit that was neared. Sessions under other limits may share the tally, and a cap may be changed."""
    told: frozenset[int] = frozenset()
    """Each session that had the notice, XORed with its limit's difference from `limit`."""
    alerted: bool = False
    """`limit` was reached. Only format 1 sets it."""
    unpriced: str = ""
    """The last model that was warned of."""
    alerts: tuple[int, ...] = ()
    """The latest limits that were alerted as reached or, negated, as nearly reached, and the grants as used up."""
    granted: dict[int, int] = {}
    """How much of its grant each prompt has spent past the cap."""
    estimated: bool = False
    """Some of `spent` rests on an estimate of tokens or of a price."""


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    tallies: dict[str, Tally] = {}
    told_unpriced: str = ""
    """In a tree's state: the last model without a price that its sessions were told of."""

    def tally(self, cap: Cap, day: str) -> Tally:
        return self.tallies.get(cap.tally_key(day)) or Tally()

    def with_tally(self, key: str, tally: Tally) -> "State":
        """Returns the state with this tally. It drops the earliest period, so old dates cannot push out today."""
        tallies = self.tallies | {key: tally}
        if (
            key not in self.tallies
            and len(alike := [other for other in tallies if len(other) == len(key)]) > PERIODS_KEPT
        ):
            del tallies[min(alike)]
        return State(tallies, self.told_unpriced)


def decide(caps: tuple[Cap, ...], settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    commands: Commands = ()
    if isinstance(event, Step) and not event.priced and caps[0].scope == "tree":
        state, commands = _check_unpriced(settings, state, event)
    for cap in caps:
        before = tally = state.tally(cap, event.ctx.day)
        limit = cap.limit(settings)
        if isinstance(event, ModelDone):
            tally, more = _charge(cap, limit, tally, event)
            commands += more
        if limit and (spent := tally.spent + cap.spent_elsewhere(event.ctx)) * 100 >= limit * NOTICE_PERCENT:
            if not tally.limit:
                tally = replace(tally, limit=limit)
            tally, more = _CapCheck(cap, settings, spent, limit, event, estimated=tally.estimated).judge(tally)
            commands += more
        if tally is not before:
            state = state.with_tally(cap.tally_key(event.ctx.day), tally)
    return state, commands


def _prompt_of(ctx: Context) -> int:
    return digest(f"{ctx.origin.host}/{ctx.root}/{ctx.prompt}")


def _charge(cap: Cap, limit: int, tally: Tally, event: ModelDone) -> tuple[Tally, Commands]:
    ctx = event.ctx
    if event.cost:
        granted, past = tally.granted, tally.spent + cap.spent_elsewhere(ctx) + event.cost - limit
        if limit and past > 0 and (grant := cap.granted(ctx)):
            # A call that overshoots one grant takes nothing from the next.
            used = min(grant, granted.get(_prompt_of(ctx), 0) + min(past, event.cost))
            granted = remember(granted, _prompt_of(ctx), used, GRANTS_KEPT)
        return replace(
            tally, spent=tally.spent + event.cost, granted=granted, estimated=tally.estimated or event.estimated
        ), ()
    if event.cost is None and limit and tally.unpriced != event.model:
        warning = f"{cap.key} cannot count {event.model}: its price is unknown. Add it under [prices.models]."
        alert = Alert(
            warning, {"cap": cap.key, "model": event.model}, "unpriced", "`sidecar config --path` names the file."
        )
        return replace(tally, unpriced=event.model), (alert,)
    return tally, ()


def _check_unpriced(settings: Settings, state: State, event: Step) -> tuple[State, Commands]:
    figures: Figures = {"model": event.model}
    if settings.unpriced == "stop":
        reason = (
            f'Stopped by dsh-sidecar: {event.model} has no known price, and [spend] unpriced is "stop". '
            "To go on, choose another model."
        )
        return state, (
            Stop(reason, figures, "To use that model, add its price under [prices.models] in sidecar.toml."),
        )
    if state.told_unpriced == event.model:
        return state, ()
    effect = "cannot count this session"
    if settings.unpriced == "estimate":
        effect, figures = "count this session at an estimated price", figures | {"estimated": True}
    warning = f"dsh-sidecar knows no price for {event.model}, so its spend caps {effect}. `sidecar doctor` says more."
    return replace(state, told_unpriced=event.model), (Notice(warning, figures, for_person=True),)


class _CapCheck:
    """Works out the notice, alert or refusal for a cap that is nearly or fully used, at one event."""

    def __init__(self, cap: Cap, settings: Settings, spent: int, limit: int, event: Event, *, estimated: bool) -> None:
        self.cap, self.settings, self.reached, self.event = cap, settings, spent >= limit, event
        self.limit = limit
        self.used = f"about {dollars(to_usd(spent))} of {dollars(to_usd(limit))} spent by {cap.spender}"
        self.figures: Figures = {"cap": cap.key, "spent_usd": f"{to_usd(spent):f}", "limit_usd": f"{to_usd(limit):f}"}
        if grant := cap.granted(event.ctx):
            self.used += f", with {dollars(to_usd(grant))} more granted"
            self.figures["granted_usd"] = f"{to_usd(grant):f}"
        if estimated:
            self.used += ", in part estimated"
            self.figures["estimated"] = True
        # Twice the limit, or as many times as it takes to be above what is spent.
        higher = to_usd(limit * (spent // limit + 1 + (not self.reached)))
        self.raising = how_to_raise(event.ctx, {f"spend.{cap.key}": f"{higher:f}"})

    def judge(self, tally: Tally) -> tuple[Tally, Commands]:
        tally, alerts = self._alert(tally)
        event, ctx = self.event, self.event.ctx
        if isinstance(event, ModelDone):
            return tally, alerts
        if not self.reached:
            if self._holds and "hold" in ctx.origin.abilities:  # the work will go on after the wait
                return tally, alerts
            session = digest(ctx.session) ^ tally.limit ^ self.limit
            if session in tally.told or len(tally.told) >= NOTICES_KEPT:
                return tally, alerts
            advice = "Wrap up: finish this step and report what remains."
            notice = Notice(f"Spend cap nearly reached: {self.used} ({self.cap.key}). {advice}", self.figures)
            return replace(tally, told=tally.told | {session}), (notice, *alerts)
        # A harness that does not ask before a model step can be held to a cap only at its next call.
        acts_here = isinstance(event, Step) or "step" not in ctx.origin.abilities
        if not acts_here or tally.granted.get(_prompt_of(ctx), 0) < self.cap.granted(ctx):
            return tally, alerts
        if grant := self.cap.granted(ctx):  # whoever gave it takes the work to be going on
            text = f"Spend cap reached again, with the grant used up: {self.used} ({self.cap.key})."
            tally, again = self._alert_once(tally, _prompt_of(ctx) ^ grant, "cap", text)
            alerts += again
        if self._holds and "hold" not in ctx.origin.abilities and ctx.mode in ("enforce", "caps-only"):
            # An earlier alert may have said that work is held. One that is raised just now says this already.
            text = f"Spend cap reached, and the turn cannot be held, so it is stopped: {self.used} ({self.cap.key})."
            tally, ending = self._alert_once(tally, ~_prompt_of(ctx), "cap", text)
            alerts = alerts or ending
        return tally, (self._refusal(), *alerts)

    @property
    def _holds(self) -> bool:
        """Whether work waits at this cap. A job's cap always stops it, since that cap is never renewed."""
        return self.settings.at_cap == "wait" and self.cap.scope != "job"

    def _alert(self, tally: Tally) -> tuple[Tally, Commands]:
        if tally.alerted and tally.limit == self.limit:
            return tally, ()
        text = f"Spend cap {'reached' if self.reached else 'nearly reached'}: {self.used} ({self.cap.key})."
        if not self.reached:
            return self._alert_once(tally, -self.limit, "cap_near", text)
        return self._alert_once(tally, self.limit, "cap", text)

    def _alert_once(self, tally: Tally, mark: int, topic: str, text: str) -> tuple[Tally, Commands]:
        if mark in tally.alerts:
            return tally, ()
        ctx, remedy = self.event.ctx, f"To go on past it, {self.raising}."
        if self.reached and ctx.mode not in ("enforce", "caps-only"):
            text += " It is not enforced just now, so work goes on."
        elif self.reached and self._holds and "hold" in ctx.origin.abilities:
            remedy = f"Further steps are held. To go on, {self._ways_past_a_hold()}."
        elif self.reached:
            remedy = f"Further steps are refused. To go on, {self.raising}"
            remedy += "." if self.cap.scope == "job" else f", and {how_to_restart(ctx)}."
        alert = Alert(text, self.figures, topic, remedy)
        return replace(tally, alerts=(*tally.alerts[1 - ALERTS_KEPT :], mark)), (alert,)

    def _refusal(self) -> Stop | Hold:
        reached = f"by dsh-sidecar: spend cap reached, {self.used} ({self.cap.key})."
        stop = f"Stopped {reached} To go on, {self.cap.renewal}."
        remedy = f"To go on past the cap, {self.raising}."
        if not self._holds:
            return Stop(stop, self.figures, remedy)
        return Hold(
            f"Held {reached} To go on, {self._ways_past_a_hold()}.", self.figures, stop_text=stop, stop_remedy=remedy
        )

    def _ways_past_a_hold(self) -> str:
        cap, ctx = self.cap, self.event.ctx
        ways = [cap.renewal] if cap.period else []
        where = " on the daemon's machine" if cap.shared and ctx.origin.remote else ""
        ways.append(f"grant this prompt more with {command_for(ctx, 'allow', '--usd 1')}{where}")
        if not (ctx.job and f"spend.{cap.key}" in ctx.origin.overridden):
            ways.append(self.raising)
        return ", or ".join(ways)


def _events(caps: tuple[Cap, ...], settings: Settings) -> tuple[type[Event], ...]:
    # Spending is counted with no cap too, so that a cap set at noon knows of the morning.
    # A notice on a tool's question reaches the model one step sooner than one on the step's.
    if any(cap.limit(settings) for cap in caps):
        return ModelDone, Step, ToolCall
    checks_unpriced = settings.unpriced == "stop" or any(cap.limit(settings) for cap in CAPS)
    return (ModelDone, Step) if checks_unpriced and caps[0].scope == "tree" else (ModelDone,)


def _policy(scope: Scope) -> Policy[Settings, State]:
    caps = tuple(cap for cap in CAPS if cap.scope == scope)
    return Policy("spend", partial(decide, caps), Settings, State, partial(_events, caps), scope, is_cap=True)


POLICIES = {scope: _policy(scope) for scope in dict.fromkeys(cap.scope for cap in CAPS)}
