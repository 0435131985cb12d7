"""`[stop]`'s second rule: ends a turn, or a goal, that has made no progress for many steps or rounds.

Progress is a change, a result not seen before, or time spent waiting. The other guards reset at a round, a compaction
or a wait, and skip some tools. This one receives every call, and resets only at a new prompt.
"""

from msgspec import Struct
from msgspec.structs import replace

from policies.changes import waited
from policies.commands import Commands, Notice, Stop
from policies.events import Event, Gap, Granted, ModelDone, Reset, Step, ToolCall, ToolDone, TurnEnd, TurnStart
from policies.policy import Policy
from policies.stop import Settings
from policies.wording import after_a_stop

RESULTS_KEPT = 256
MARK_BYTES = 4
IDLE_WAIT_MS = 5000
"""A pause this long between two turns is a wait, as for a subagent."""

NOTHING = "no change, no new result and no wait"


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    seen: bytes = b""
    """A short mark of each recent call with its result, oldest first."""
    edits: int = 0
    steps: int = 0
    """Model steps since the last progress."""
    rounds: int = 0
    """Rounds of a goal that began since the last progress."""
    warned: bool = False
    ended_at: int = 0


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    if isinstance(event, Granted) or (isinstance(event, Reset) and event.cause == "prompt"):
        return State(edits=event.ctx.edits), ()
    if event.ctx.edits != state.edits:
        state = State(state.seen, event.ctx.edits)
    match event:
        case ToolDone() if event.ran:
            return _note_result(state, event), ()
        case ModelDone(after_wait=True):
            return State(state.seen, state.edits), ()
        case ModelDone(purpose=None, finish="tool-calls" | "stop"):
            return replace(state, steps=state.steps + 1), ()
        case Gap() if event.lost:  # what was lost may have been progress
            return replace(state, steps=0), ()
        case TurnEnd():
            return replace(state, ended_at=event.ctx.at), ()
        case TurnStart() if state.ended_at and event.ctx.at - state.ended_at >= IDLE_WAIT_MS:
            return State(state.seen, state.edits), ()
        case Reset(cause="goal"):
            return replace(state, rounds=state.rounds + 1), ()
        case Step() | ToolCall() if isinstance(event, Step) or "step" not in event.ctx.origin.abilities:
            return _check_limits(settings, state, event)
    return state, ()


def _note_result(state: State, event: ToolDone) -> State:
    call = event.call
    if call.kind == "ask" or waited(event):
        return State(state.seen, state.edits) if event.outcome == "ok" else state
    if call.inert:
        return state
    result = 0 if call.background else event.result  # it is only the id of the new job
    mark = ((call.key ^ result * 31) % 256**MARK_BYTES).to_bytes(MARK_BYTES)
    if mark in state.seen:
        return state
    seen = (state.seen + mark)[-RESULTS_KEPT * MARK_BYTES :]
    if not call.exempt:
        return State(seen, state.edits)
    # A new message or task is a step forward, but it does not move a goal.
    return replace(state, seen=seen, steps=state.steps if event.failed else 0)


def _check_limits(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    measures = (
        ("idle_rounds", state.rounds - 1, settings.after_idle_rounds, "rounds of this goal"),
        ("idle_steps", state.steps, settings.after_idle_steps, "model steps"),
    )
    for rule, count, limit, what in measures:
        if count >= limit:
            finding = f"the last {count} {what} made no progress ({NOTHING})"
            reason = f"Stopped by dsh-sidecar: {finding}. {after_a_stop(event.ctx)}"
            return state, (Stop(reason, {"rule": rule, "count": count, "limit": limit}),)
    for rule, count, limit, what in measures:
        if count * 2 >= limit and not state.warned:
            warning = (
                f"No progress: the last {count} {what} brought {NOTHING}, and after {limit} the work is stopped. Try a "
                "different approach, or tell the person what blocks you. If you are waiting for something, "
                f"{event.ctx.origin.phrases.wait_between_polls}."
            )
            return replace(state, warned=True), (Notice(warning, {"rule": rule, "count": count, "limit": limit}),)
    return state, ()


EVENTS = (Step, ToolCall, ToolDone, ModelDone, Reset, TurnStart, TurnEnd, Granted, Gap)
POLICY = Policy("progress", decide, Settings, State, EVENTS, table="stop", calls_for_steps=True)
