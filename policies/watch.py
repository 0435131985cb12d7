"""`[notify]`: notices when a prompt needs its person. One cause raises one alert; the daemon delivers them.

`[spend]` and `[resume]` raise their own alerts, which this table's `on` chooses among too.
"""

from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from policies import budget, resume
from policies.commands import Alert, Commands, Figures
from policies.events import PERSON, Event, Gap, Granted, ModelDone, Tick, ToolDone, TurnEnd
from policies.policy import Policy, Positive, Table
from policies.units import counted, span
from policies.wording import command_for, how_to_raise

Topic = Literal[
    "stop", "cap_near", "cap", "unpriced", "budget", "failed", "resumed", "approval", "stalled", "unchecked"
]

SEND_AGAIN = "To go on, send the session a new message."


class Settings(Table, frozen=True):
    urls: tuple[str, ...] = ()
    urls_file: str = ""
    on: tuple[Topic, ...] = get_args(Topic)
    approval_after_ms: Positive = 300_000
    stalled_after_ms: Positive = 1_800_000

    @property
    def sends(self) -> bool:
        return self.enabled and bool(self.urls or self.urls_file)


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    raised: frozenset[str] = frozenset()
    """The topics whose cause has not passed since it was alerted."""
    over_budget: int = 0
    """Calls that the budget has denied since the last change that ran."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ToolDone(outcome="denied") if budget.POLICY.name in event.denied_by:
            return replace(state, over_budget=state.over_budget + 1), ()
        case ToolDone(outcome="ok") if state.over_budget and event.call.writes:
            state = replace(state, over_budget=0)
        case Granted():
            return State(), ()
        case ModelDone(purpose=None) if event.finish != "error":
            state = _passed(state, "failed")
        case Tick() if event.tree_quiet_ms < min(settings.stalled_after_ms, settings.approval_after_ms):
            state = _passed(state, "stalled", "approval")
    alert = _alert(settings, state, event)
    if alert is None or alert.topic in state.raised or alert.topic not in settings.on:
        return state, ()
    return replace(state, raised=state.raised | {alert.topic}), (alert,)


def _passed(state: State, *topics: str) -> State:
    return state if state.raised.isdisjoint(topics) else replace(state, raised=state.raised.difference(topics))


def _alert(settings: Settings, state: State, event: Event) -> Alert | None:
    ctx = event.ctx
    match event:
        # A cap raises its own alert, and whoever stopped a turn by hand knows of it.
        case TurnEnd() if event.stopped_by == PERSON or (event.stopped_by == "spend" and "cap" in event.stop_text):
            return None
        case TurnEnd() if state.over_budget and event.reason in ("completed", "stopped"):
            text = f"The change budget ended the work, after denying {counted(state.over_budget, 'call')}."
            remedy = f"{SEND_AGAIN} For longer runs, {how_to_raise(ctx, 'budget.max_files', 'N')}."
            return Alert(text, {"denied": state.over_budget}, "budget", remedy)
        case TurnEnd() if event.reason == "error" or event.stopped_by == resume.POLICY.name:
            figures: Figures = {"cause": event.failure or "unknown"}
            return Alert(event.stop_text or f"The turn failed ({figures['cause']}).", figures, "failed", SEND_AGAIN)
        case TurnEnd() if event.stopped_by:
            return Alert(event.stop_text, {"policy": event.stopped_by}, "stop", SEND_AGAIN)
        case Gap() | ToolDone(unchecked=True):
            text = "The daemon did not answer for a time, and on_failure decided what ran."
            return Alert(text, {"turn": ctx.turn}, "unchecked", "`sidecar doctor` checks the path to the daemon.")
        case Tick(activity="approval") if event.tree_quiet_ms >= settings.approval_after_ms:
            text = f"The agent has been waiting {span(event.quiet_ms)} for your answer or approval."
            remedy = f"Answer it in the session, or end the turn with {command_for(ctx, 'stop')}."
            return Alert(text, {"waited_ms": event.quiet_ms}, "approval", remedy)
        case Tick(activity="model" | "tool") if event.tree_quiet_ms >= settings.stalled_after_ms:
            if "approval" in state.raised:  # the parent of a subagent that waits for a person
                return None
            text = (
                f"The turn seems stalled: nothing has happened for {span(event.quiet_ms)}, in a {event.activity} call."
            )
            remedy = f"End it with {command_for(ctx, 'stop')}, then send a new message."
            return Alert(text, {"quiet_ms": event.quiet_ms}, "stalled", remedy)
    return None


def _events(settings: Settings) -> tuple[type[Event], ...]:
    return (ToolDone, ModelDone, TurnEnd, Gap, Granted, Tick) if settings.sends else ()


POLICY = Policy("notify", decide, Settings, State, _events, "prompt")
