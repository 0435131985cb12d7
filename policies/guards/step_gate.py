"""The step gate: warns or denies after a long run of tool calls with no word to the person."""

from collections.abc import Sequence
from decimal import Decimal
from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from policies.commands import Action, Commands, object_to
from policies.events import Event, Granted, ModelDone, Reset, ToolCall, ToolDone, TurnEnd
from policies.facts import Gate
from policies.guards import Settings
from policies.policy import Policy

REPORT_CHARS = 12
ADVICE = "Tell the person in a sentence or two what you have found and what comes next, then go on."


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    ran: int = 0
    pending: tuple[str, ...] = ()
    warned_at: int = 0
    reported: bool = False
    """The latest step came with a report."""
    notices: int = 0
    """In this turn. Each doubles the gap to the next."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ToolCall(call=call) if call.guarded:
            return _admit(settings, state, event)
        case ToolDone(call=call) if call.guarded:
            return replace(
                state, ran=state.ran + event.ran, pending=tuple(c for c in state.pending if c != call.id)
            ), ()
        case ModelDone(purpose=None) if event.text_chars >= REPORT_CHARS:
            return State(reported=True, notices=state.notices), ()
        case ModelDone(purpose=None) if state.reported:
            return replace(state, reported=False), ()
        case Reset() | Granted():
            return State(), ()
        case TurnEnd() if state.pending or state.notices:
            return replace(state, pending=(), notices=0), ()
    return state, ()


def _admit(settings: Settings, state: State, event: ToolCall) -> tuple[State, Commands]:
    gate = event.ctx.facts.gate_at(event.ctx.at)
    if gate.source != "advice" and any(key.startswith("guards.step_gate") for key in event.ctx.origin.overridden):
        gate = gate_from(settings, [(gate.p80, gate.samples)] if gate.p80 is not None else [])
    action: Action = "deny" if gate.source == "advice" else settings.step_action
    silent = state.ran + len(state.pending)
    pending = (*state.pending, event.call.id)
    # The advice asks for several calls in each step, so under it a step that reports may hold any number.
    as_advised = state.reported and gate.source == "advice" and settings.step_action != "deny"
    due = gate.limit if action == "deny" else state.warned_at + gate.limit * 2**state.notices
    if as_advised or silent < due:
        return replace(state, pending=pending), ()
    finding = f"Step gate: {silent} tool calls without a progress report; the limit is {gate.limit} ({origin(gate)})."
    commands = object_to(
        action, finding, ADVICE, {"calls": silent, "limit": gate.limit, "source": gate.source}, event.ctx
    )
    if action == "deny":
        return state, commands
    return replace(state, pending=pending, warned_at=silent, notices=state.notices + 1), commands


def origin(gate: Gate) -> str:
    return {
        "fixed": "fixed in the settings",
        "default": "from the settings, until there are enough turns to learn from",
        "dynamic": f"learned from {gate.samples} recent turns",
        "advice": "from advice that the person accepted",
    }[gate.source]


def gate_from(settings: Settings, histogram: Sequence[tuple[int, int]]) -> Gate:
    """Computes the gate from (tool calls, number of turns) for recent work turns, in rising order of calls."""
    if settings.step_gate_mode == "fixed":
        return Gate(settings.step_gate, "fixed")
    samples = sum(turns for _, turns in histogram)
    if samples < settings.step_gate_min_samples:
        return Gate(settings.step_gate, "default", samples)
    index = min(samples - 1, samples * 4 // 5)
    for p80, turns in histogram:  # noqa: B007 - the loop ends on the value it looks for
        index -= turns
        if index < 0:
            break
    # In binary floats, 10 * 1.1 rounds up to 12.
    limit = ceil(p80 * Decimal(str(settings.step_gate_multiplier))) + 2
    return Gate(min(max(limit, settings.step_gate_floor), settings.step_gate_ceil), "dynamic", samples, p80)


POLICY = Policy(
    "step_gate", decide, Settings, State, (ToolCall, ToolDone, ModelDone, Reset, TurnEnd, Granted), table="guards"
)
