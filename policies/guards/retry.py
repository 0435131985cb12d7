"""The retry breaker: denies a call that keeps failing while nothing changes, or a tool that keeps returning errors."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from policies.changes import SLOW_MS
from policies.commands import Commands, Figures, object_to
from policies.events import Context, Event, Gap, Granted, Reset, ToolCall, ToolDone
from policies.facts import ADVISED_RETRY_GATE
from policies.guards import Settings
from policies.policy import Policy
from policies.units import remember

FAILURES_KEPT = 64
SLOW_FACTOR = 5
"""A slow call may fail this many times as often before it is denied."""
PERIODS = {"prompt": "since the last prompt", "goal": "in this round of the goal", "turn": "this turn"}
"""The time that a count covers, by the cause of the `Reset` that began it."""


class Failure(Struct, frozen=True, gc=False, array_like=True):
    """How often in a row a call has failed with one result."""

    result: int
    count: int
    path: int | None
    slow: bool = False
    """It took long enough to be a wait for something that is not ready."""


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    failures: dict[int, Failure] = {}
    changes: int = 0
    """`Context.changes` when `failures` was written. Any later change voids them."""
    errors: dict[str, int] = {}
    """By tool."""
    reset_by: Literal["prompt", "goal", "turn"] = "prompt"
    """The cause of the latest `Reset`."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ToolCall(call=call) if call.guarded and not call.waits:
            return state, _judge(settings, state, event)
        case ToolDone(outcome="ok") if event.call.kind == "ask":
            return replace(state, failures={}), ()
        case ToolDone(call=call) if call.guarded and not call.waits and event.ran:
            return (_failed(state, event) if event.failed else _succeeded(state, event)), ()
        case Gap() if event.lost:  # what was lost may have been the fix
            return replace(state, failures={}), ()
        case Granted():
            return State(reset_by=state.reset_by), ()
        case Reset():
            return State(reset_by=event.cause), ()
    return state, ()


def _current(state: State, ctx: Context) -> dict[int, Failure]:
    return state.failures if state.changes == ctx.changes else {}


def _judge(settings: Settings, state: State, event: ToolCall) -> Commands:
    call, ctx = event.call, event.ctx
    advised = ctx.facts.is_accepted("retry", ctx.at)
    gate = ADVISED_RETRY_GATE if advised else settings.retry_gate
    by_tool, failure = settings.retry_match == "tool", _current(state, ctx).get(call.key)
    count = state.errors.get(call.tool, 0) if by_tool else failure.count if failure else 0
    if count < gate:
        return ()
    times, action = "once" if count == 1 else f"{count} times", settings.retry_action
    figures: Figures = {"failures": count, "limit": gate}
    if by_tool:
        finding = f"Retry breaker: {call.tool} has returned an error {times} {PERIODS[state.reset_by]} (limit {gate})."
        advice = "Use another tool, or tell the person what is failing."
        return object_to(action, finding, advice, figures | {"by_tool": True}, ctx)
    finding = f"Retry breaker: this {call.tool} call has failed the same way {times}, with no change since."
    advice = "Fix the cause first, try something else, or tell the person what is failing."
    if failure and failure.slow and action == "deny" and count < gate * SLOW_FACTOR and not advised:
        if count > gate:
            return ()
        action = "warn"
        advice += f" If you are waiting for something, {ctx.origin.phrases.wait_between_polls}."
    return object_to(action, finding, advice, figures, ctx)


def _failed(state: State, event: ToolDone) -> State:
    call, failures = event.call, _current(state, event.ctx)
    last = failures.get(call.key)
    count = last.count + 1 if last and last.result == event.result else 1
    errors = state.errors
    if event.outcome == "error":
        errors = remember(errors, call.tool, errors.get(call.tool, 0) + 1, FAILURES_KEPT)
    failures = remember(failures, call.key, Failure(event.result, count, call.path, event.ms >= SLOW_MS), FAILURES_KEPT)
    return replace(state, failures=failures, changes=event.ctx.changes, errors=errors)


def _succeeded(state: State, event: ToolDone) -> State:
    if not state.failures:
        return state
    # A harness may refuse to overwrite a file that was not read, so a read clears that path's failures.
    call = event.call
    read_path = call.path if call.kind == "read" else None
    failures = _current(state, event.ctx).items()
    return replace(
        state, failures={k: f for k, f in failures if k != call.key and (read_path is None or f.path != read_path)}
    )


POLICY = Policy("retry", decide, Settings, State, (ToolCall, ToolDone, Reset, Granted, Gap), table="guards")
