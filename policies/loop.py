"""`[loop]`: denies calls that repeat earlier ones and learn nothing. docs/loops.md gives the rules."""

from msgspec import Struct
from msgspec.structs import replace

from policies.commands import Action, Commands, object_to
from policies.events import Call, Compacted, Event, Reset, ToolCall, ToolDone, TurnEnd
from policies.policy import Policy, Table
from policies.units import forget, remember

REPEATS = 4
FAILURES = 4
IDENTICAL = 4
POLLS = 12

REMEMBERED = 64
TOOLS = 8
PENDING = 16

WAY_OUT = "Use the results that you have, try a different approach, or tell the person what blocks you."
POLL_WAY_OUT = "If you are waiting for something, sleep between polls, as in `sleep 30 && ...`, or use job_output."


class Settings(Table, frozen=True):
    action: Action = "deny"


class Streak(Struct, frozen=True, gc=False, array_like=True):
    value: int = 0
    length: int = 0

    def then(self, value: int) -> "Streak":
        return Streak(value, self.length + 1 if value == self.value else 1)


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    edits: int = 0
    """`Context.edits` when the next three were written. Any later edit voids them."""
    seen: dict[int, int] = {}
    """The latest result of each recent call."""
    repeats: int = 0
    failures: dict[str, Streak] = {}
    same: Streak = Streak()
    """The latest call, and how often in a row it ran."""
    stale: bool = False
    """One of those runs gave nothing new."""
    pending: tuple[tuple[str, int], ...] = ()
    """The id and key of each call that was admitted and has not ended."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ToolCall(call=call) if call.guarded and not call.waits:
            return _admit(settings, _current(state, event), call)
        case ToolDone(outcome="ok") if event.call.kind == "ask":
            return State(), ()
        case ToolDone(call=call) if call.guarded and not call.waits:
            state = replace(state, pending=tuple(p for p in state.pending if p[0] != call.id))
            return (_learn(_current(state, event), event) if event.ran else state), ()
        case Compacted() | Reset(cause="prompt" | "goal"):
            return State(), ()
        case TurnEnd() if state.pending:
            return replace(state, pending=()), ()
    return state, ()


def _current(state: State, event: Event) -> State:
    edits = event.ctx.edits
    return state if state.edits == edits else State(edits, same=state.same, stale=state.stale, pending=state.pending)


def _admit(settings: Settings, state: State, call: Call) -> tuple[State, Commands]:
    same = state.same
    commands: Commands = ()
    for _, key in state.pending:
        same = same.then(key)
    run = same.length if same.value == call.key else 0
    failures = state.failures.get(call.tool)
    if run >= (IDENTICAL if state.stale else POLLS):
        finding = f"Loop: this {call.tool} call has just run {run} times in a row."
        advice = WAY_OUT if state.stale else POLL_WAY_OUT
        commands = object_to(settings.action, finding, advice, {"rule": "identical", "calls": run})
    elif state.repeats >= REPEATS and call.key in state.seen:
        finding = f"Loop: the last {state.repeats} calls repeated earlier ones, with the same results."
        commands = object_to(settings.action, finding, WAY_OUT, {"rule": "cycle", "calls": state.repeats})
    elif failures and failures.length >= FAILURES:
        finding = f"Loop: the last {failures.length} {call.tool} calls failed with the same result."
        commands = object_to(settings.action, finding, WAY_OUT, {"rule": "failure", "calls": failures.length})
        state = replace(state, failures=forget(state.failures, call.tool))
    if commands and settings.action == "deny":
        return state, commands
    return replace(state, pending=(*state.pending[1 - PENDING :], (call.id, call.key))), commands


def _learn(state: State, event: ToolDone) -> State:
    call = event.call
    repeated = state.seen.get(call.key) == event.result
    failures = state.failures
    if event.outcome == "error" or (event.exit and not event.empty):
        failures = remember(failures, call.tool, failures.get(call.tool, Streak()).then(event.result), TOOLS)
    elif call.tool in failures:
        failures = forget(failures, call.tool)
    same = state.same.then(call.key)
    return State(
        state.edits,
        remember(state.seen, call.key, event.result, REMEMBERED),
        state.repeats + 1 if repeated else 0,
        failures,
        same,
        same.length > 1 and (state.stale or repeated),
        state.pending,
    )


POLICY = Policy("loop", decide, Settings, State, (ToolCall, ToolDone, Reset, Compacted, TurnEnd))
