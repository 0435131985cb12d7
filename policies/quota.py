"""`[quota]`: holds or stops work at a share of a subscription's usage window, so that some is left for its owner."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from policies.commands import Alert, Commands, Figures, Hold, Stop
from policies.events import Context, Event, Step, ToolCall, WindowsRead
from policies.policy import Policy, Table
from policies.units import digest, remember
from policies.windows import FIVE_HOUR, WEEK, Window, percent, title
from policies.wording import command_for, how_to_raise, how_to_restart

KEYS = {FIVE_HOUR: "max_five_hour_percent", WEEK: "max_week_percent"}
ALERTS_KEPT = 64

Percent = Annotated[float, Meta(ge=1, le=100)] | None


class Settings(Table, frozen=True):
    max_five_hour_percent: Percent = None
    max_week_percent: Percent = None
    at_cap: Literal["stop", "wait"] = "wait"


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    alerted: dict[int, int] = {}
    """Until when each cause needs no further alert, by its digest."""


def limit_of(settings: Settings, window: Window) -> float | None:
    return getattr(settings, KEYS[window.kind]) if settings.enabled and window.kind in KEYS else None


def reached(settings: Settings, ctx: Context) -> Window | None:
    """Returns the window that is at its cap, or of several the one that resets last. A grant is not considered."""
    full = (window for window in ctx.windows if window.used_percent >= (limit_of(settings, window) or float("inf")))
    return max(full, key=lambda window: window.resets_at, default=None)


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    ctx = event.ctx
    if isinstance(event, WindowsRead):
        return _note_overage(state, event) if event.overage else (state, ())
    if ctx.grant.quota or not (window := reached(settings, ctx)):
        return state, ()
    key, limit = KEYS[window.kind], limit_of(settings, window) or 0
    figures: Figures = {"cap": key, "used_percent": window.used_percent, "limit_percent": limit}
    figures |= {"window": window.name, "resets_at": window.resets_at}
    used = f"{percent(window.used_percent)} of the {title(window.name)} window is used ({key} is {limit:g})"
    reset, allow = ctx.clock_time(window.resets_at, ctx.at), command_for(ctx, "allow")
    past_it = how_to_raise(ctx, {f"quota.{key}": 100}) if ctx.job else f"run {allow} and {how_to_restart(ctx)}"
    stop = f"Stopped by dsh-sidecar: quota reached, {used}. It resets at {reset}."
    stop_remedy = f"To go on before then, {past_it}."
    refusal: Hold | Stop = Stop(stop, figures, stop_remedy)
    remedy = f"Further steps are refused until {reset}. {stop_remedy}"
    if settings.at_cap == "wait":
        waiting = f"The work goes on at the reset, at {reset}. To go on now, run {allow}."
        refusal = Hold(f"Held by dsh-sidecar: quota reached, {used}. {waiting}", figures, 2000, stop, stop_remedy)
        remedy = waiting if "hold" in ctx.origin.abilities else remedy
    text = f"Quota reached: {used}."
    if ctx.mode not in ("enforce", "caps-only"):
        text, remedy = f"{text} It is not enforced just now, so work goes on.", ""
    cause = f"{window.name} {limit} {remedy.startswith('Further')} {ctx.mode}"
    alert = Alert(text, figures, "cap", remedy, "the quota is reached")
    state, alerts = _once(state, ctx, cause, window.resets_at, alert)
    return state, (refusal, *alerts)


def _note_overage(state: State, event: WindowsRead) -> tuple[State, Commands]:
    ctx = event.ctx
    ends = [window.resets_at for window in event.windows if window.used_percent >= 100]
    until = max(ends, default=0) or min((window.resets_at for window in event.windows), default=ctx.at + 5 * 3_600_000)
    text = "Paid overage has begun: the subscription's limit is reached, and each further request is billed."
    capping = "set max_five_hour_percent and max_week_percent under [quota]"
    remedy = f"End the work with {command_for(ctx, 'stop')}. To wait for the reset instead, {capping}."
    return _once(state, ctx, "overage", until, Alert(text, {"until": until}, "overage", remedy))


def _once(state: State, ctx: Context, cause: str, until: int, alert: Alert) -> tuple[State, Commands]:
    mark = digest(f"{ctx.origin.harness} {cause}")
    if ctx.at < state.alerted.get(mark, 0):
        return state, ()
    return State(remember(state.alerted, mark, until, ALERTS_KEPT)), (alert,)


def _events(settings: Settings) -> tuple[type[Event], ...]:
    is_set = settings.max_five_hour_percent or settings.max_week_percent
    return (WindowsRead, Step, ToolCall) if is_set else (WindowsRead,)


POLICY = Policy("quota", decide, Settings, State, _events, "host", is_cap=True, calls_for_steps=True)
