"""Works out when an agent's tool call may have written to a file on the daemon's machine, such as its settings."""

from collections.abc import Iterator
from math import inf

from sidecar.engine.sessions import Session
from sidecar.protocol import wire
from sidecar.settings.edits import AgentCall

LAST_MS = 2000
"""A tool that is no shell writes as it ends. Before that it may have waited for a person, or for a subagent."""
BACKGROUND_MS = 5000
"""For how long a command that goes on in the background still counts."""


def ended(session: Session, done: wire.ToolDone) -> AgentCall | None:
    """Returns the time of a call that is about to be closed, unless it cannot have written anything here."""
    opened = session.state.calls.get(done.call)
    if not opened or done.outcome in ("denied", "refused") or session.profile.origin.remote:
        return None
    call, start = opened.call, opened.at or done.at
    if call.kind == "shell":
        return AgentCall(session.id, start, done.at + BACKGROUND_MS * (call.background or done.promoted))
    return AgentCall(session.id, max(start, done.at - LAST_MS), done.at) if call.kind in ("write", "other") else None


def running(session: Session) -> Iterator[AgentCall]:
    """Yields the shell commands and writes that are under way. One that is held, or awaits a person, is not."""
    if not (session.state.waiting or session.profile.origin.remote):
        for opened in session.state.calls.values():
            if opened.call.kind in ("shell", "write") and not opened.denied_by:
                yield AgentCall(session.id, opened.at, inf)
