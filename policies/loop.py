"""`[loop]`: denies calls that repeat earlier ones and learn nothing. docs/policies.md gives the rules."""

from msgspec import Struct
from msgspec.structs import replace

from policies.commands import Action, Commands, Figures, object_to
from policies.events import Call, Compacted, Event, Reset, ToolCall, ToolDone, TurnEnd
from policies.policy import Policy, Table
from policies.units import forget, remember

IDENTICAL = 4
POLLS = 12
REWRITES = 4
ROUND = 2
REPEATS = 4
NOISY_REPEATS = 6
FAILURES = 4

CALLS_KEPT = 64
PENDING_KEPT = 16
OTHERS_KEPT = 8

WAY_OUT = "Use the results that you have, try a different approach, or tell the person what blocks you."
POLL_WAY_OUT = "If you are waiting for something, {phrases.wait_between_polls}."
WRITE_WAY_OUT = "Read the file to see what it holds, make a different change, or tell the person what blocks you."


class Settings(Table, frozen=True):
    action: Action = "deny"


class Streak(Struct, frozen=True, gc=False, array_like=True):
    """A value, and how often in a row it has come."""

    value: int = 0
    length: int = 0

    def then(self, value: int) -> "Streak":
        return Streak(value, self.length + 1 if value == self.value else 1)


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    """A session's recent calls. A repeat is a call that was made before and had that result before."""

    edits: int = 0
    """`Context.edits` when this was written. Any later edit voids all but `pending`."""
    pending: tuple[tuple[str, int], ...] = ()
    """The id and key of each call that was admitted and has not ended."""
    seen: dict[int, int] = {}
    """The latest result of each recent call."""
    replaced: tuple[int, ...] = ()
    """Results that a later one replaced in `seen`, each XORed with its call's key."""
    repeats: int = 0
    """In a row."""
    noisy_repeats: int = 0
    """Since the last call that had not been made before."""
    same: Streak = Streak()
    """The latest call, and how often in a row it ran."""
    stale: bool = False
    """One of those runs was a repeat."""
    writes: dict[int, int] = {}
    """How often each write succeeded."""
    failures: dict[str, Streak] = {}
    """By tool."""


class _Loop(Struct, frozen=True):
    """A loop that one of the rules has found."""

    rule: str
    calls: int
    finding: str
    advice: str
    """It may name the harness's `phrases` in braces."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ToolCall(call=call) if call.guarded and not call.waits:
            return _admit(settings, _current(state, event), event)
        case ToolDone(call=call, outcome="ok") if call.kind == "ask":
            return State(), ()
        # After a wait, looking again is how an agent finds out what has changed.
        case ToolDone(call=call, outcome="ok") if call.waits:
            return State(state.edits, state.pending, writes=state.writes), ()
        case ToolDone(call=call) if call.guarded and not call.waits:
            pending = tuple([entry for entry in state.pending if entry[0] != call.id])
            state = _current(state, event)
            return (_learn(state, pending, event) if event.ran else replace(state, pending=pending)), ()
        case Compacted() | Reset(cause="prompt" | "goal"):
            return State(), ()
        case TurnEnd() if state.pending:
            return replace(state, pending=()), ()
    return state, ()


def _current(state: State, event: Event) -> State:
    return state if state.edits == event.ctx.edits else State(event.ctx.edits, state.pending)


def _admit(settings: Settings, state: State, event: ToolCall) -> tuple[State, Commands]:
    call = event.call
    commands: Commands = ()
    if loop := _find(state, call):
        advice = loop.advice.format(phrases=event.ctx.origin.phrases)
        figures: Figures = {"rule": loop.rule, "calls": loop.calls}
        commands = object_to(settings.action, f"Loop: {loop.finding}.", advice, figures)
        if loop.rule == "failure":  # it would otherwise ban the tool, whose next call may well be the cure
            state = replace(state, failures=forget(state.failures, call.tool))
        if settings.action == "deny":
            return state, commands
    return replace(state, pending=(*state.pending[1 - PENDING_KEPT :], (call.id, call.key))), commands


def _find(state: State, call: Call) -> _Loop | None:
    """The loop that the call would go on with, by the first rule that it breaks."""
    same, tool = state.same, call.tool
    stale = state.stale and same.value == call.key
    for _, key in state.pending:
        same, stale = same.then(key), stale and key == call.key
    run = same.length if same.value == call.key else 0
    # One full round of write and check has given nothing new, and a write is no way to look for news.
    in_vain = not run and state.repeats >= ROUND
    if (n := state.writes.get(call.key, 0)) >= (ROUND if in_vain else REWRITES):
        finding = f"this same {tool} has been made {n} times, with no new change in between"
        return _Loop("rewrite", n, finding, WRITE_WAY_OUT)
    if run >= (IDENTICAL if stale else POLLS):
        finding = f"this {tool} call has just run {run} times in a row"
        return _Loop("identical", run, finding, WAY_OUT) if stale else _Loop("poll", run, finding, POLL_WAY_OUT)
    if call.key in state.seen:
        if (n := state.repeats) >= REPEATS:
            return _Loop("cycle", n, f"the last {n} calls repeated earlier ones, with the same results", WAY_OUT)
        if (n := state.noisy_repeats) >= NOISY_REPEATS:
            finding = f"the latest calls all repeated earlier ones, {n} of them with the same results"
            return _Loop("noisy_cycle", n, finding, WAY_OUT)
    if (failed := state.failures.get(tool)) and (n := failed.length) >= FAILURES:
        return _Loop("failure", n, f"the last {n} {tool} calls failed with the same result", WAY_OUT)
    return None


def _learn(state: State, pending: tuple[tuple[str, int], ...], event: ToolDone) -> State:
    call, result = event.call, event.result
    last, replaced = state.seen.get(call.key), state.replaced
    repeat = last == result or (last is not None and call.key ^ result in replaced)
    if last is not None and last != result:
        replaced = (*replaced[1 - OTHERS_KEPT :], call.key ^ last)
    writes, failures = state.writes, state.failures
    if call.kind == "write" and event.outcome == "ok":
        writes = remember(writes, call.key, writes.get(call.key, 0) + 1, OTHERS_KEPT)
    # A non-zero exit with no output is a search that found nothing.
    if event.outcome == "error" or (event.exit and not event.empty):
        failures = remember(failures, call.tool, failures.get(call.tool, Streak()).then(result), OTHERS_KEPT)
    elif call.tool in failures:
        failures = forget(failures, call.tool)
    same = state.same.then(call.key)
    return State(
        state.edits,
        pending,
        remember(state.seen, call.key, result, CALLS_KEPT),
        replaced,
        repeats=state.repeats + 1 if repeat else 0,
        noisy_repeats=0 if last is None else state.noisy_repeats + repeat,
        same=same,
        stale=same.length > 1 and (state.stale or repeat),
        writes=writes,
        failures=failures,
    )


POLICY = Policy("loop", decide, Settings, State, (ToolCall, ToolDone, Reset, Compacted, TurnEnd))
