"""The slow-command block: denies a command that was slow in this project, unless the call is prepared for that."""

from msgspec import Struct

from policies.commands import Action, Commands, object_to
from policies.events import Context, Event, ToolCall, ToolDone
from policies.facts import ADVISED_SLOW_BLOCK_MS, DAY_MS
from policies.guards import Settings
from policies.policy import Policy
from policies.units import duration, forget, remember

RUNS_KEPT = 256
EXPIRY_MS = 7 * DAY_MS
LONGER_WAIT = 1.2
"""A command that was cut short takes longer than its run shows, so a timeout has to be this much longer."""


class Run(Struct, frozen=True, gc=False, array_like=True):
    """The latest slow run of a command."""

    ms: int
    promoted: bool
    at: int


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    runs: dict[int, Run] = {}
    """By `Call.head`."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    assert isinstance(event, (ToolCall, ToolDone))
    call = event.call
    if call.kind != "shell" or not call.guarded or call.background or call.waits:
        return state, ()
    block_ms = _block_ms(settings, event.ctx)
    if isinstance(event, ToolCall):
        return state, _judge(settings, state, event, block_ms)
    if event.outcome != "ok":
        return state, ()
    if event.ms >= min(settings.slow_learn_ms, block_ms):
        return State(remember(state.runs, call.head, Run(event.ms, event.promoted, event.ctx.at), RUNS_KEPT)), ()
    if call.head in state.runs and not event.promoted:
        return State(forget(state.runs, call.head)), ()
    return state, ()


def _block_ms(settings: Settings, ctx: Context) -> int:
    advised = ctx.facts.is_accepted("tool", ctx.at)
    return min(settings.slow_block_ms, ADVISED_SLOW_BLOCK_MS) if advised else settings.slow_block_ms


def _judge(settings: Settings, state: State, event: ToolCall, block_ms: int) -> Commands:
    call = event.call
    run = state.runs.get(call.head)
    if not run or event.ctx.at - run.at >= EXPIRY_MS or (run.ms < block_ms and not run.promoted):
        return ()
    if call.timeout_ms > run.ms * (LONGER_WAIT if run.promoted else 1):  # the model has chosen to wait
        return ()
    took = f"was still running after {duration(run.ms)}" if run.promoted else f"took {duration(run.ms)}"
    finding = f"Slow command: this {call.program or 'shell'} command {took} last time (limit {duration(block_ms)})."
    action: Action = settings.slow_action
    advice = f"Run it {event.ctx.origin.phrases.run_in_background}."
    if not call.can_background:
        action = "warn" if action == "deny" else action
        advice = "Next time run a smaller part of it, or detach it and poll."
    return object_to(action, finding, advice, {"ms": run.ms, "limit": block_ms, "program": call.program}, event.ctx)


POLICY = Policy("slow", decide, Settings, State, (ToolCall, ToolDone), "project", table="guards", kinds=("shell",))
