"""Decides whether a finished call counts as a change or as a wait. The engine and `Trial` both use it."""

import msgspec

from policies.calls import Call, Outcome
from policies.events import ToolDone

RECENT_EDITS = 32
SLOW_MS = 5000
"""A call that takes this long may be a wait, whatever its tool or its command says."""
WAIT_MS = 500
"""What a call that says it waits has to take, for time to have really passed."""


def waited(done: ToolDone) -> bool:
    """Whether a call spent its time waiting. A slow call that fails does not count: it may be a failing test."""
    return done.ms >= WAIT_MS if done.call.waits else done.ms >= SLOW_MS and not done.failed


def exit_status(call: Call, reported: int) -> int:
    """Returns the exit status of a shell command, and 0 for other tools, whose output may only look like one."""
    return reported if call.kind == "shell" else 0


class ChangeCount(msgspec.Struct, gc=False, omit_defaults=True):
    """Counts the changes and edits in one tree of sessions, for `Context.changes` and `Context.edits`."""

    changes: int = 0
    edits: int = 0
    recent: list[int] = []
    """The keys of the latest mutations."""

    def note(self, call: Call, outcome: Outcome, status: int) -> bool:
        """Counts a call that has ended, and says whether it was a change."""
        if outcome != "ok":
            return False
        # A command may edit a file and then fail its check. A tool that we do not know may be an editor.
        edit = bool(call.writes or call.may_write) and call.key not in self.recent
        unknown = call.kind == "other" and not call.exempt
        if not (edit or unknown or (call.kind in ("write", "shell") and not status)):
            return False
        self.changes += 1
        self.edits += edit
        if edit:
            self.recent = [*self.recent[1 - RECENT_EDITS :], call.key]
        return True
