"""`[resume]`: retries a failed model request through a provider's outage, after the harness's own retries."""

from typing import Annotated

from msgspec import Meta, Struct

from policies.commands import Alert, Commands, Figures, Retry, Skip, Stop
from policies.events import Context, Event, ModelDone, ModelError, TurnEnd
from policies.policy import Policy, Table
from policies.units import digest, forget, remember, span
from policies.wording import command_for

PASSING = frozenset({"RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT", "STREAM_CLOSED"})
NEVER = frozenset({"AUTH", "QUOTA", "ACCOUNT_QUOTA", "INVALID_REQUEST"})
"""Codes that are never retried, whatever the status: some providers answer an empty balance with 429."""
JITTER = 0.2
SESSIONS_KEPT = 1024
SAME_FAULT_MS = 600_000
"""An outage that begins this soon after another in the tree has ended, or before, sends no alert of its own."""

Wait = Annotated[int, Meta(ge=1, le=7 * 86_400_000)]


class Settings(Table, frozen=True):
    first_wait_ms: Wait = 15_000
    max_wait_ms: Wait = 300_000
    give_up_after_ms: Wait = 3_600_000


class Outage(Struct, frozen=True, gc=False, array_like=True):
    since: int
    tries: int = 0
    cause: str = ""
    waited_long: bool = False
    """Its last wait was a long one, for a time that the provider named. The machine may have slept past that."""
    unlimited_ms: int = 0
    """How much of it does not count towards `give_up_after_ms`."""


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    outages: dict[str, Outage] = {}
    """By session."""
    resumed_at: int = 0
    """When a turn of the tree last went on after an outage."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    ctx = event.ctx
    outage = state.outages.get(ctx.session)
    match event:
        case ModelError() if _is_transient(event):
            outage = outage or Outage(ctx.at)
            # A fault after a limit was waited out, as of a network that is still waking, is a new one.
            if outage.waited_long and not event.retry_after_ms:
                outage = Outage(outage.since, unlimited_ms=max(0, ctx.at - outage.since))
            is_long = event.retry_after_ms > settings.max_wait_ms
            outage = Outage(outage.since, outage.tries + 1, _cause(event), is_long, outage.unlimited_ms)
            outages = remember(state.outages, ctx.session, outage, SESSIONS_KEPT)
            return State(outages, state.resumed_at), (_answer(settings, outage, event),)
        case ModelDone(purpose=None) if outage and event.finish not in ("error", "aborted"):
            alerts = (_resumed(state, outage, ctx),) if ctx.mode == "enforce" else ()
            return State(forget(state.outages, ctx.session), ctx.at), alerts
        case TurnEnd() if outage:
            return State(forget(state.outages, ctx.session), state.resumed_at), ()
    return state, ()


def _resumed(state: State, outage: Outage, ctx: Context) -> Alert:
    waited = ctx.at - outage.since
    text = f"The turn has resumed, after {span(waited)} of provider errors ({outage.cause})."
    topic = "" if state.resumed_at and outage.since - state.resumed_at < SAME_FAULT_MS else "resumed"
    remedy = f"Nothing is needed. {command_for(ctx, 'stop')} ends it."
    return Alert(text, {"tries": outage.tries, "waited_ms": waited}, topic, remedy)


def _is_transient(error: ModelError) -> bool:
    return error.code not in NEVER and (error.code in PASSING or error.status in (408, 429) or error.status >= 500)


def _cause(error: ModelError) -> str:
    return ", ".join(filter(None, (error.code, error.status and f"HTTP {error.status}")))  # type: ignore[arg-type]


def _answer(settings: Settings, outage: Outage, event: ModelError) -> Retry | Stop | Skip:
    ctx, limit = event.ctx, settings.give_up_after_ms
    left = limit - max(0, ctx.at - outage.since - outage.unlimited_ms)
    if event.retry_after_ms:
        left = max(left, ctx.facts.night_until - ctx.at)
    named = ctx.clock_time(ctx.at + event.retry_after_ms, ctx.at)
    figures: Figures = {"cause": outage.cause, "tries": outage.tries, "limit_ms": limit}
    if left <= 0:
        return Skip(f"Not resumed: the provider has been failing for {span(limit)} ({outage.cause}).", figures)
    if event.retry_after_ms > left and event.resumes_itself:
        return Skip(f"Left to the harness: the provider ({outage.cause}) asks to wait until {named}.", figures)
    if event.retry_after_ms > left:
        return Stop(
            f"Stopped by dsh-sidecar: the provider ({outage.cause}) asks to wait {span(event.retry_after_ms)}, until "
            f"{named}, which is past [resume] give_up_after_ms. "
            f"{'Run the job again' if ctx.job else 'Send a new message'} then.",
            figures | {"retry_after_ms": event.retry_after_ms},
        )
    doubled = min(settings.first_wait_ms << min(outage.tries - 1, 32), settings.max_wait_ms)
    # Sessions that fail together must not all come back together. The digest keeps the policy pure.
    share = 1 - JITTER * (digest(f"{ctx.session} {ctx.at}") % 1000) / 1000
    wait = min(max(round(doubled * share), event.retry_after_ms), left)
    text = f"the provider failed ({outage.cause}). Trying again in {span(wait)}, and for up to {span(left)} more."
    if outage.waited_long:
        text = f"the provider ({outage.cause}) asks to wait until {named}. The work goes on then, in {span(wait)}."
    return Retry(f"dsh-sidecar: {text}", figures | {"wait_ms": wait}, delay_ms=wait)


POLICY = Policy("resume", decide, Settings, State, (ModelError, ModelDone, TurnEnd), "tree")
