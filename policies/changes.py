"""What counts as a change, for the engine and for `Trial` alike."""

import msgspec

from policies.calls import Call, Outcome

RECENT_EDITS = 32


def exit_status(call: Call, reported: int) -> int:
    """Only a shell command has one. Another tool's output may merely look as if it did."""
    return reported if call.kind == "shell" else 0


class ChangeCount(msgspec.Struct, gc=False, omit_defaults=True):
    """The source of `Context.changes` and `Context.edits`, for one tree of sessions."""

    changes: int = 0
    edits: int = 0
    recent: list[int] = []
    """The keys of the latest mutations."""

    def note(self, call: Call, outcome: Outcome, status: int) -> bool:
        """Counts a call that has ended, and says whether it was a change."""
        if outcome != "ok" or status or call.kind not in ("write", "shell"):
            return False
        self.changes += 1
        if call.writes and call.key not in self.recent:
            self.edits += 1
            self.recent = [*self.recent[1 - RECENT_EDITS :], call.key]
        return True
