"""`[discard]`: denies a command that would destroy what no checkpoint and no commit can bring back.

The harness's machine finds those losses. This policy also raises the alert `lost_work`.
"""

from msgspec import Struct

from policies.calls import Loss, Touched
from policies.commands import Action, Alert, Commands, Figures, object_to
from policies.events import Event, FilesChanged, ToolCall
from policies.policy import Policy, Table
from policies.tools import SHOWN_CHARS
from policies.units import counted

NAMED = 3
CAUSES = {
    "too_large": "{path}, which is too large for a checkpoint",
    "outside": "{path}, which is outside the project",
    "commits": "the only copy of unpushed commits, in {path}",
    "stash": "the stashed changes in {path}",
}
UNSAVED = "{path}, which is in no checkpoint"
ADVICE = "Go on without destroying that, or tell the person what you would remove, so that they can do it themselves."
WARNING = "This is only a warning. Tell the person what is gone."


class Settings(Table, frozen=True):
    action: Action = "deny"


class State(Struct, frozen=True, gc=False):
    pass


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ToolCall(losses=losses) if losses:
            rest = "; and more" if losses[NAMED:] else ""
            listed = "; ".join(map(_describe, losses[:NAMED])) + rest
            finding = f"This command destroys what no checkpoint or commit can bring back: {listed}."
            figures: Figures = {"rule": losses[0].cause, "path": losses[0].path[:SHOWN_CHARS]}
            advice = ADVICE if settings.action == "deny" else WARNING
            return state, object_to(settings.action, finding, advice, figures, event.ctx)
        case FilesChanged(discarded=discarded) if discarded.files:
            figures = {"rule": "lost_work", "files": len(discarded.files) + discarded.more, "undo": event.undo}
            return state, (Alert(lost_work(discarded), figures, "lost_work", how_to_restore(event.undo)),)
    return state, ()


def lost_work(discarded: Touched) -> str:
    """Words the finding that an agent has discarded a person's changes."""
    count = len(discarded.files) + discarded.more
    names = ", ".join(path.shown for path in discarded.files[:NAMED]) + (", ..." if count > NAMED else "")
    return f"An agent discarded changes that you had not committed, in {counted(count, 'file')} ({names})."


def how_to_restore(undo: str) -> str:
    return (
        f"They are saved: once the prompt has ended, `sidecar undo {undo}` brings them back. "
        "Add their paths to keep the rest of its work."
    )


def _describe(loss: Loss) -> str:
    return CAUSES.get(loss.cause, UNSAVED).format(path=loss.path[:SHOWN_CHARS])


POLICY = Policy("discard", decide, Settings, State, (ToolCall, FilesChanged), kinds=("shell",))
