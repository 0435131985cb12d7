"""Adds up the turns, cost and denials of one `sidecar exec`, for its closing line and exit status. It never acts."""

from msgspec import Struct
from msgspec.structs import replace

from policies import meter
from policies.commands import Commands
from policies.events import Event, Gap, Interrupted, ModelDone, ToolDone, TurnEnd, TurnStart
from policies.policy import Policy
from policies.units import remember

KINDS = 32


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    turns: int = 0
    cost: int = 0
    """Of the calls whose price is known."""
    tokens: int = 0
    unpriced: bool = False
    estimated: bool = False
    incomplete: bool = False
    denials: dict[str, int] = {}
    stops: dict[str, int] = {}
    """Both by policy."""
    unguarded: bool = False
    """A question went unanswered, or was answered in a pause or in observe mode."""
    ending: str = ""
    """How the latest turn of a root session ended."""
    failure: str = ""


def decide(settings: meter.Settings, state: State, event: Event) -> tuple[State, Commands]:
    if event.ctx.mode != "enforce" and not state.unguarded:
        state = replace(state, unguarded=True)
    match event:
        case TurnStart():
            return replace(state, turns=state.turns + 1), ()
        case ModelDone():
            return replace(
                state,
                cost=state.cost + (event.cost or 0),
                tokens=state.tokens + event.usage.total,
                unpriced=state.unpriced or event.cost is None,
                estimated=state.estimated or event.estimated,
            ), ()
        case ToolDone(unchecked=True):
            return replace(state, unguarded=True), ()
        case ToolDone(outcome="denied"):
            return replace(state, denials=_count(state.denials, *event.denied_by)), ()
        case Gap():
            return replace(state, unguarded=True, incomplete=state.incomplete or event.lost > 0), ()
        case Interrupted():
            return replace(state, incomplete=True), ()
        case TurnEnd():
            if event.stopped_by:
                state = replace(state, stops=_count(state.stops, event.stopped_by))
            return state if event.ctx.parent else replace(state, ending=event.reason, failure=event.failure), ()
    return state, ()


def _count(counts: dict[str, int], *policies: str) -> dict[str, int]:
    for policy in policies:
        counts = remember(counts, policy, counts.get(policy, 0) + 1, KINDS)
    return counts


EVENTS = (TurnStart, ModelDone, ToolDone, Gap, Interrupted, TurnEnd)
POLICY = Policy("job", decide, meter.Settings, State, EVENTS, "job", table="meter")
