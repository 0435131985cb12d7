"""`[resume]`: has a turn wait out a provider's passing fault, once the harness's own retries are spent."""

from typing import Annotated

from msgspec import Meta, Struct

from policies.commands import Alert, Commands, Figures, Retry, Skip, Stop
from policies.events import Event, ModelDone, ModelError, TurnEnd
from policies.policy import Policy, Table
from policies.units import clock_time, digest, span
from policies.wording import command_for

PASSING = frozenset({"RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT", "STREAM_CLOSED"})
NEVER = frozenset({"AUTH", "QUOTA", "ACCOUNT_QUOTA", "INVALID_REQUEST"})
"""These outrank the status: some providers answer an empty balance with 429."""
JITTER = 0.2

Wait = Annotated[int, Meta(ge=1, le=7 * 86_400_000)]


class Settings(Table, frozen=True):
    first_wait_ms: Wait = 15_000
    max_wait_ms: Wait = 300_000
    give_up_after_ms: Wait = 3_600_000


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    """The outage that the turn is in, if any."""

    since: int = 0
    tries: int = 0
    cause: str = ""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ModelError() if not passes(event):
            return state, ()
        case ModelError():
            state = State(state.since or event.ctx.at, state.tries + 1, _cause(event))
            return state, (_answer(settings, state, event),)
        case ModelDone(purpose=None) if state.tries and event.finish not in ("error", "aborted"):
            if event.ctx.mode != "enforce":
                return State(), ()
            waited = event.ctx.at - state.since
            text = f"The turn has resumed, after {span(waited)} of provider errors ({state.cause})."
            remedy = f"Nothing is needed. {command_for(event.ctx, 'stop')} ends it."
            return State(), (Alert(text, {"tries": state.tries, "waited_ms": waited}, "resumed", remedy),)
        case TurnEnd() if state.tries:
            return State(), ()
    return state, ()


def passes(error: ModelError) -> bool:
    return error.code not in NEVER and (error.code in PASSING or error.status in (408, 429) or error.status >= 500)


def _cause(error: ModelError) -> str:
    return ", ".join(filter(None, (error.code, error.status and f"HTTP {error.status}")))  # type: ignore[arg-type]


def _answer(settings: Settings, state: State, event: ModelError) -> Retry | Stop | Skip:
    ctx, limit = event.ctx, settings.give_up_after_ms
    left = limit - max(0, ctx.at - state.since)
    figures: Figures = {"cause": state.cause, "tries": state.tries, "limit_ms": limit}
    if left <= 0:
        return Skip(f"Not resumed: the provider has been failing for {span(limit)} ({state.cause}).", figures)
    if event.retry_after_ms > left:
        return Stop(
            f"Stopped by dsh-sidecar: the provider ({state.cause}) asks to wait {span(event.retry_after_ms)}, until "
            f"{clock_time(ctx.at + event.retry_after_ms)}, which is past [resume] give_up_after_ms. "
            "Send a new message then.",
            figures | {"retry_after_ms": event.retry_after_ms},
        )
    doubled = min(settings.first_wait_ms << min(state.tries - 1, 32), settings.max_wait_ms)
    # Sessions that fail together must not all come back together. The digest keeps the policy pure.
    share = 1 - JITTER * (digest(f"{ctx.session} {ctx.at}") % 1000) / 1000
    wait = min(max(round(doubled * share), event.retry_after_ms), left)
    return Retry(
        f"dsh-sidecar: the provider failed ({state.cause}). Trying again in {span(wait)}, "
        f"and for up to {span(left)} more.",
        figures | {"wait_ms": wait},
        delay_ms=wait,
    )


POLICY = Policy("resume", decide, Settings, State, (ModelError, ModelDone, TurnEnd))
