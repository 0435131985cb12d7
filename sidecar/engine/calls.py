"""Follows a session's open calls, from the question to the outcome."""

from typing import NamedTuple

from policies import events
from policies.changes import exit_status
from policies.events import Call
from policies.tools import OTHER, Folder, describe
from sidecar.engine.sessions import OpenCall, Session
from sidecar.protocol import wire

OPEN_CALLS = 1024
ON_FAILURE = "on_failure"
"""The ledger's name for whatever denied a call while the daemon was away."""


class Inspection(NamedTuple):
    """Stands in for a question that cannot be judged until its bridge has looked at these paths."""

    paths: list[str]


def open_call(session: Session, event: wire.ToolCall) -> list[events.Event | Inspection]:
    """The question, or an inspection in its place, comes last."""
    state, rules = session.state, session.profile.rules
    call = Call(
        event.call,
        event.tool,
        event.digest,
        nested=event.nested,
        exempt=event.tool in rules.exempt,
        can_background=event.can_background,
    )
    folder = Folder(event.cwd or state.workspace, state.workspace, state.windows)
    call = describe(call, rules.tools.get(event.tool, OTHER), event.text, event.sizes, folder)
    ctx, lost = session.context(), []
    if len(state.calls) >= OPEN_CALLS:
        del state.calls[next(iter(state.calls))]
        lost.append(events.Gap(ctx, 1))
    state.calls[call.id] = OpenCall(call)
    return [*lost, events.ToolCall(ctx, call, event.text)]


def close_call(session: Session, event: wire.ToolDone) -> events.ToolDone | None:
    opened = session.state.calls.pop(event.call, None)
    if opened is None:
        return None
    status = exit_status(opened.call, event.exit)
    if session.tree.note(opened.call, event.outcome, status):
        session.touch("tree")
    denied_by = opened.denied_by
    if event.unchecked:
        denied_by = (ON_FAILURE,) if event.outcome == "denied" else ()
    return events.ToolDone(
        session.context(),
        opened.call,
        outcome=event.outcome,
        exit=status,
        result=event.digest,
        empty=event.empty,
        promoted=event.promoted,
        started=event.started,
        ms=event.ms,
        denied_by=denied_by,
        unchecked=event.unchecked,
    )
