"""`[protect]`: denies changes to some files, and ends the turn of an agent that keeps trying."""

from pathlib import PurePosixPath

from msgspec import Struct

from policies.commands import Commands, Deny, Stop
from policies.events import Event, Reset, ToolCall
from policies.policy import Policy, Positive, Table


class Settings(Table, frozen=True):
    patterns: tuple[str, ...] = (".env", "*.lock")
    max_tries: Positive = 3


class State(Struct, frozen=True):
    tries: int = 0


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    if not isinstance(event, ToolCall):
        return State(), ()
    for path in event.call.writes:
        if any(pattern and PurePosixPath(path.shown).match(pattern) for pattern in settings.patterns):
            state = State(state.tries + 1)
            if state.tries >= settings.max_tries:
                return state, (Stop(f"Stopped after {state.tries} tries to change protected files."),)
            return state, (Deny(f"{path.shown} is protected. This call did not run. Ask the person to change it."),)
    return state, ()


POLICY = Policy("protect", decide, Settings, State, events=(ToolCall, Reset))
