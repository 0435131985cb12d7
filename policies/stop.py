"""`[stop]`: ends a turn whose model keeps paying for steps in which every call is denied."""

from msgspec import Struct

from policies.commands import Commands, Stop
from policies.events import Event, Granted, ModelDone, Reset, Step, ToolCall, ToolDone, TurnEnd
from policies.policy import Policy, Positive, Table
from policies.wording import after_a_stop


class Settings(Table, frozen=True):
    after_denials: Positive = 5
    after_idle_steps: Positive = 30
    after_idle_rounds: Positive = 8


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    streak: int = 0
    """Steps in a row in which every call was denied, counting the current one for as long as that holds."""
    judged: bool = False
    """The current step has had a call."""
    by: tuple[str, ...] = ()


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        # Where nothing is asked before a step, the first call of the next one is the place to stop.
        case Step() | ToolCall() if state.streak >= settings.after_denials and _opens_step(state, event):
            reason = (
                f"Stopped by dsh-sidecar: every tool call in the last {state.streak} model steps was denied "
                f"({', '.join(state.by)}). {after_a_stop(event.ctx)}"
            )
            return state, (Stop(reason, {"steps": state.streak, "limit": settings.after_denials}),)
        case ModelDone(purpose=None) if state.judged:
            return State(state.streak, False, state.by), ()
        case ToolDone(call=call) if call.guarded and not event.denied_by:
            return State(judged=True), ()
        case ToolDone(call=call) if call.guarded:
            return State(state.streak + (not state.judged), True, event.denied_by), ()
        case Reset(cause="prompt" | "goal") | Granted():
            return State(), ()
        case TurnEnd() if event.reason != "max-tokens":
            return State(), ()
    return state, ()


def _opens_step(state: State, event: Event) -> bool:
    return isinstance(event, Step) or not (state.judged or "step" in event.ctx.origin.abilities)


POLICY = Policy(
    "stop",
    decide,
    Settings,
    State,
    (Step, ModelDone, ToolDone, Reset, TurnEnd, Granted, ToolCall),
    calls_for_steps=True,
)
