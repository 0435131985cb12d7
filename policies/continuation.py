"""`[continue]`: asks the model to go on when its reply was cut off at the output limit."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from policies.commands import Alert, Commands, Followup, Skip
from policies.events import CutOff, Event, FollowupSent, Reset, TurnEnd
from policies.policy import Policy, Table
from policies.wording import how_to_restart

SMALLER_PARTS = (
    "Your last reply was cut off inside a tool call, so that call did not run. Send it again in smaller parts."
)


class Settings(Table, frozen=True):
    text: Annotated[
        str, Meta(pattern=r"(?s)^\s*\S(.{0,198}\S)?\s*$", description="text of 1 to 200 characters, once trimmed")
    ] = "continue"
    max_consecutive: Annotated[int, Meta(ge=0, le=16)] = 3
    min_interval_ms: Annotated[int, Meta(ge=0, le=600_000)] = 1500
    subagents: bool = True


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    count: int = 0
    sent_at: int = 0
    asked_turn: int = 0
    text: int = 0


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case CutOff() if event.ctx.turn == state.asked_turn:
            return state, (Skip("This turn's cut-off was already answered.", {"rule": "answered"}),)
        case CutOff():
            return replace(state, asked_turn=event.ctx.turn, text=event.text), (_answer(settings, state, event),)
        case FollowupSent():
            return replace(state, count=state.count + 1, sent_at=event.ctx.at), ()
        case Reset(cause="prompt" | "goal"):
            return _end_chain(state), ()
        # A turn that was cut off and then finished by another step still ends as `max-tokens`, but is not asked about.
        case TurnEnd() if event.reason != "max-tokens" or event.ctx.turn != state.asked_turn:
            return _end_chain(state), ()
    return state, ()


def _end_chain(state: State) -> State:
    return state if state == State(sent_at=state.sent_at) else State(sent_at=state.sent_at)


def _answer(settings: Settings, state: State, event: CutOff) -> Followup | Skip | Alert:
    cap = settings.max_consecutive
    if event.ctx.parent and not settings.subagents:
        return Skip("Subagents are not continued.", {"rule": "subagent"})
    if event.queued:
        return Skip("Queued input goes first.", {"rule": "queued"})
    if cap and state.count >= cap:
        text = f"Not continued: {state.count} continuations in a row is the cap."
        topic = "" if event.ctx.parent else "stop"  # a subagent's parent goes on
        remedy = f"The reply is still cut off. To go on, {how_to_restart(event.ctx)}."
        return Alert(text, {"count": cap, "limit": cap}, topic, remedy)
    if event.text and event.text == state.text:
        return Skip("Two cut-off replies in a row had the same text.", {"rule": "same"})
    text = settings.text.strip()
    since = max(0, event.ctx.at - state.sent_at)
    return Followup(
        f"{text}\n\n{SMALLER_PARTS}" if event.in_call else text,
        {"count": state.count + 1, "limit": cap},
        delay_ms=max(0, settings.min_interval_ms - since),
    )


POLICY = Policy("continue", decide, Settings, State, (CutOff, FollowupSent, Reset, TurnEnd))
