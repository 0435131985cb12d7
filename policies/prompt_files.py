"""Counts the files that a prompt and its subagents have changed, for the status line. It decides nothing."""

from msgspec import Struct

from policies import meter
from policies.calls import Touched
from policies.commands import Commands
from policies.events import Event, FilesChanged, ToolDone
from policies.policy import Policy

LISTED = 2048


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    files: frozenset[int] = frozenset()
    unlisted: int = 0
    """Files that are counted but not kept. One written twice counts twice."""

    @property
    def count(self) -> int:
        return len(self.files) + self.unlisted


def decide(settings: meter.Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case FilesChanged(changed=changed):
            return _add(state, changed), ()
        case ToolDone(outcome="ok", call=call) if not call.measured:
            return _add(state, call.changed), ()
    return state, ()


def _add(state: State, changed: Touched) -> State:
    new = {path.key for path in changed.files} - state.files
    if not (new or changed.more):
        return state
    if len(state.files) < LISTED:
        return State(state.files | new, state.unlisted + changed.more)
    return State(state.files, state.unlisted + len(new) + changed.more)


EVENTS = (ToolDone, FilesChanged)
POLICY = Policy("prompt_files", decide, meter.Settings, State, EVENTS, "prompt", "meter", kinds=("write", "shell"))
