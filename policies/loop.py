"""`[loop]`: denies calls that repeat earlier ones and learn nothing. docs/policies.md gives the rules."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from policies.changes import SLOW_MS, waited
from policies.commands import Action, Commands, Figures, object_to
from policies.events import Call, Compacted, Event, Gap, Granted, ModelDone, Phrases, Reset, ToolCall, ToolDone, TurnEnd
from policies.policy import Policy, Table
from policies.units import forget, remember

IDENTICAL = 4
POLLS = 12
SHELL_POLLS = 16
REWRITES = 4
ROUND = 2
REPEATS = 4
NOISY_REPEATS = 6
FAILURES = 4
REREADS = 2

CALLS_KEPT = 64
PENDING_KEPT = 16
OTHERS_KEPT = 8

ADVICE = "Use the results that you have, try a different approach, or tell the person what blocks you."
POLL_ADVICE = "If you are waiting for something, {phrases.wait_between_polls}."
WRITE_ADVICE = "Read the file to see what it holds, make a different change, or tell the person what blocks you."
COMPACTION_ADVICE = "It does not all fit in your context. Work on a smaller part, or tell the person what blocks you."


class Settings(Table, frozen=True):
    action: Action = "deny"


class Streak(Struct, frozen=True, gc=False, array_like=True):
    """A value, and how often in a row it has come."""

    value: int = 0
    length: int = 0

    def then(self, value: int) -> "Streak":
        return Streak(value, self.length + 1 if value == self.value else 1)


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    """A session's recent calls. A repeat is a call that was made before and had the same result."""

    edits: int = 0
    """`Context.edits` when this was written. Any later edit voids the history."""
    pending: tuple[tuple[str, int], ...] = ()
    """The id and key of each call that was admitted and has not ended."""
    seen: dict[int, int] = {}
    """The latest result of each recent call."""
    replaced: tuple[int, ...] = ()
    """Results that a later one replaced in `seen`, each XORed with its call's key."""
    repeats: int = 0
    """In a row."""
    noisy_repeats: int = 0
    """Those that cannot have moved anything, since the last call that had not been made before."""
    same: Streak = Streak()
    """The latest call, and how often in a row it ran."""
    stale: bool = False
    """One of those runs was a repeat."""
    writes: dict[int, int] = {}
    """How often each write succeeded."""
    failures: dict[str, Streak] = {}
    """By tool: in how many steps it has failed alike, with no other call succeeding."""
    echoes: Streak = Streak()
    """The latest result, and the repeats among the calls that have all given it."""
    polls: dict[int, int] = {}
    """How often each call has come back with a new result."""
    step: int = 0
    """The model step under way. It stays 0 with a harness that reports none."""
    failed_in: int = 0
    """The step of the latest failure."""
    told: tuple[int, ...] = ()
    """The calls whose polling has had its notice."""
    compacted: dict[int, int] = {}
    """What `seen` held before the latest compactions. The model has lost those results, and may fetch them again."""
    refetched: dict[int, int] = {}
    """How often it has done so for each call, since the last result that was new."""

    def cleared(self, edits: int) -> "State":
        return State(edits, self.pending, step=self.step, told=self.told)


class BrokenRule(NamedTuple):
    rule: str
    calls: int
    finding: str
    advice: str = ADVICE


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ToolCall(call=call) if call.guarded and not call.waits:
            return _admit(settings, _current(state, event), event)
        case ToolDone(call=call, outcome="ok") if call.kind == "ask":
            return State(step=state.step), ()
        case ToolDone(call=call) if call.guarded or call.waits:
            pending = tuple([entry for entry in state.pending if entry[0] != call.id])
            state = replace(_current(state, event), pending=pending)
            # After a wait, looking again is how an agent finds out what has changed.
            if event.outcome == "ok" and (call.waits or waited(event)):
                return replace(state.cleared(state.edits), writes=state.writes), ()
            return (_note_result(state, event) if event.ran and not call.waits and event.ms < SLOW_MS else state), ()
        case ModelDone(purpose=None):
            state = replace(state.cleared(state.edits), writes=state.writes) if event.after_wait else state
            return replace(state, step=state.step + 1), ()
        case Compacted():
            state = _current(state, event)
            compacted = dict([*state.compacted.items(), *state.seen.items()][-CALLS_KEPT:])
            fresh = State(state.edits, step=min(state.step, 1), told=state.told)
            return replace(fresh, compacted=compacted, refetched=state.refetched), ()
        case Gap() if event.lost:  # what was lost may have been a change
            return State(state.edits, step=state.step, told=state.told), ()
        case Reset(cause="goal"):
            return State(step=min(state.step, 1), told=state.told), ()
        case Reset(cause="prompt") | Granted():
            return State(), ()
        case TurnEnd() if state.pending:
            return replace(state, pending=()), ()
    return state, ()


def _current(state: State, event: Event) -> State:
    return state if state.edits == event.ctx.edits else state.cleared(event.ctx.edits)


def _admit(settings: Settings, state: State, event: ToolCall) -> tuple[State, Commands]:
    call, ctx = event.call, event.ctx
    commands: Commands = ()
    if broken := _broken_rule(state, call, ctx.origin.phrases):
        figures: Figures = {"rule": broken.rule, "calls": broken.calls}
        commands = object_to(settings.action, f"Loop: {broken.finding}.", broken.advice, figures, ctx)
        if broken.rule == "failure":  # it would otherwise block the tool, whose next call may well be the fix
            state = replace(state, failures=forget(state.failures, call.tool))
        if settings.action == "deny":
            return state, commands
    elif (polls := state.polls.get(call.key, 0)) >= POLLS and call.key not in state.told and settings.action != "off":
        # Polling cannot be told from paging through results, so it is warned of first.
        finding = f"This {call.tool} call has run {polls} times with no wait in between."
        advice = POLL_ADVICE.format(phrases=ctx.origin.phrases)
        commands = object_to("warn", finding, advice, {"rule": "polling", "calls": polls})
        state = replace(state, told=(*state.told[1 - OTHERS_KEPT :], call.key))
    return replace(state, pending=(*state.pending[1 - PENDING_KEPT :], (call.id, call.key))), commands


def _broken_rule(state: State, call: Call, phrases: Phrases) -> BrokenRule | None:
    """Returns the first rule that the call breaks."""
    same, tool = state.same, call.tool
    stale = state.stale and same.value == call.key
    for _, key in state.pending:
        same, stale = same.then(key), stale and key == call.key
    run = same.length if same.value == call.key else 0
    # One full round of write and check has given nothing new, and a write is no way to look for news.
    no_news = not run and state.repeats >= ROUND
    if (n := state.writes.get(call.key, 0)) >= (ROUND if no_news else REWRITES):
        finding = f"this same {tool} has been made {n} times, with no new change in between"
        return BrokenRule("rewrite", n, finding, WRITE_ADVICE)
    at_once = len(state.pending) >= POLLS and run >= POLLS
    if at_once or (stale and run >= IDENTICAL):
        return BrokenRule("identical", run, f"this {tool} call has just run {run} times in a row")
    # A test that prints its time is new each time too. Another tool may be a pager, and is only ever warned.
    if call.kind == "shell" and run >= SHELL_POLLS:
        finding = f"this {tool} call has just run {run} times in a row"
        return BrokenRule("poll", run, finding, POLL_ADVICE.format(phrases=phrases))
    if call.key in state.seen:
        if (n := state.repeats) >= REPEATS:
            return BrokenRule("cycle", n, f"the last {n} calls repeated earlier ones, with the same results")
        if (n := max(state.noisy_repeats, state.echoes.length)) >= NOISY_REPEATS:
            return BrokenRule("noisy_cycle", n, f"{n} of the latest calls repeated earlier ones, with the same results")
    if call.key not in state.seen and (n := state.refetched.get(call.key, 0)) >= REREADS:
        finding = f"this {tool} call was repeated after {n} compactions, and nothing new has come in between"
        return BrokenRule("compaction", n, finding, COMPACTION_ADVICE)
    if (failed := state.failures.get(tool)) and (n := failed.length) >= FAILURES:
        return BrokenRule("failure", n, f"the last {n} {tool} calls failed with the same result")
    return None


def _note_result(state: State, event: ToolDone) -> State:
    call, result = event.call, event.result
    last, replaced, polls = state.seen.get(call.key), state.replaced, state.polls
    repeat = last == result or (last is not None and call.key ^ result in replaced)
    if last is not None and last != result:
        replaced = (*replaced[1 - OTHERS_KEPT :], call.key ^ last)
        polls = remember(polls, call.key, polls.get(call.key, 1) + 1, OTHERS_KEPT)
    writes = state.writes
    if call.kind == "write" and event.outcome == "ok":
        writes = remember(writes, call.key, writes.get(call.key, 0) + 1, OTHERS_KEPT)
    # A call that succeeds may move something though its reply stays the same, as a click on "next" does.
    had_no_effect = event.failed or call.kind in ("read", "write")
    same = state.same.then(call.key)
    return replace(
        state,
        seen=remember(state.seen, call.key, result, CALLS_KEPT),
        replaced=replaced,
        repeats=state.repeats + 1 if repeat else 0,
        noisy_repeats=0 if last is None else state.noisy_repeats + (repeat and had_no_effect),
        same=same,
        stale=same.length > 1 and (repeat or (state.stale and had_no_effect)),
        writes=writes,
        failures=_failures(state, event),
        failed_in=state.step if event.failed else state.failed_in,
        echoes=Streak(result, repeat + (state.echoes.length if result == state.echoes.value else 0)),
        polls=polls,
        refetched=state.refetched if repeat else _refetched(state, event),
    )


def _refetched(state: State, event: ToolDone) -> dict[int, int]:
    """Counts a result that is not in the present history. One that was not known before a compaction ends the count."""
    key = event.call.key
    if state.compacted.get(key) != event.result:
        return {}
    return remember(state.refetched, key, state.refetched.get(key, 0) + 1, CALLS_KEPT)


def _failures(state: State, event: ToolDone) -> dict[str, Streak]:
    # A non-zero exit with no output is a search that found nothing.
    if event.outcome != "error" and not (event.exit and not event.empty):
        return {}
    streak = state.failures.get(event.call.tool, Streak())
    # The model had not seen the first failure of a step when it made the others.
    if state.step and state.failed_in == state.step and streak.value == event.result:
        return state.failures
    return remember(state.failures, event.call.tool, streak.then(event.result), OTHERS_KEPT)


EVENTS = (ToolCall, ToolDone, ModelDone, Reset, Compacted, TurnEnd, Granted, Gap)
POLICY = Policy("loop", decide, Settings, State, EVENTS)
