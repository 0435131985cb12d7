"""Tracks a session's open tool calls, from the question to the outcome."""

from typing import NamedTuple

from msgspec.structs import replace

from policies import events, touched
from policies.calls import Path, Touched
from policies.changes import exit_status
from policies.events import Call
from policies.free_files import without_free_files
from policies.policy import Scope
from policies.tools import OPENED, OTHER, SHOWN_CHARS, Folder, Reading, read_call
from policies.units import digest, remember
from sidecar.engine.sessions import OpenCall, Session
from sidecar.protocol import wire

OPEN_CALLS = 1024
SHELLS = 32
TALLY = "engine/writes"
ON_FAILURE = "on_failure"
"""The ledger's name for whatever denied a call while the daemon was away."""


class Inspection(NamedTuple):
    """Asks the bridge to look at these paths before its question can be judged."""

    paths: list[str]


def open_call(session: Session, event: wire.ToolCall) -> list[events.Event | Inspection]:
    """Records a new call and returns its events. The question, or an inspection in its place, comes last."""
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
    reading = read_call(call, rules.tools.get(event.tool, OTHER), event.text, event.sizes, folder, state.shells)
    if event.salt and reading.call.head:
        reading = reading._replace(call=replace(reading.call, head=digest(f"{event.salt} {reading.call.head}")))
    if reading.targets:
        reading = without_free_files(reading, session.profile.traits.own_patterns(state.home))
    call, paths = _look(session, event, reading, folder) if reading.targets else (reading.call, [])
    ctx, lost = session.context(), []
    if len(state.calls) >= OPEN_CALLS and call.id not in state.calls:
        del state.calls[next(iter(state.calls))]
        lost.append(events.Gap(ctx, 1))
    asked_by = earlier.asked_by if (earlier := state.calls.get(call.id)) else ()
    # Also for an inspection, so that it is charged in any case.
    state.calls[call.id] = OpenCall(call, at=event.at, asked_by=asked_by)
    return [
        *lost,
        Inspection(paths) if paths else events.ToolCall(ctx, call, event.text, tuple(event.losses), event.answer),
    ]


def _look(session: Session, event: wire.ToolCall, reading: Reading, folder: Folder) -> tuple[Call, list[str]]:
    """Returns the call with what its bridge has found, and the paths that the bridge has to look at first, if any."""
    state, call = session.state, reading.call
    allowance = touched.allowance(session.profile.rules.settings.table, call)
    if allowance is None or "inspect" not in session.profile.origin.abilities:
        return call, []
    scope: Scope = "tree" if allowance.shared else "session"
    tally = session.row(scope).get(TALLY, touched.Tally)
    session.touch(scope)
    if event.found is None:
        needed = tally.note(reading, state.prompt, allowance)
        return call, touched.to_inspect(
            reading.targets, tally.unchecked, folder
        ) if needed and not event.expired else []
    found = {each.path: each for each in event.found}
    ignored = tally.settle(found)
    for opened in state.calls.values() if ignored else ():
        opened.call = replace(opened.call, touched=touched.without(opened.call.changed, ignored))
    counted = touched.count(reading.targets, found, folder, state.at - state.prompt_at if state.prompt_at else 0)
    tally.files += max(0, len(counted.files) + counted.more - len(reading.targets))
    return replace(call, touched=counted if found else None, ignored=tuple(ignored), uncounted=event.uncounted), []


def note_changes(session: Session, event: wire.Changes) -> events.FilesChanged | None:
    """Marks a call as measured, and returns what it changed. The result takes the place of the guess from its text."""
    state = session.state
    folder = Folder(state.workspace, state.workspace, state.windows)

    def files(paths: list[str], more: int) -> Touched:
        return Touched(tuple(Path(digest(folder.resolve(path)), path[:SHOWN_CHARS]) for path in paths), more)

    count = len(event.paths) + event.more
    if opened := state.calls.get(event.call):
        opened.call = replace(opened.call, measured=True, may_write=opened.call.may_write or count > 0)
    if not (count or event.discarded):
        return None
    if allowance := touched.allowance(session.profile.rules.settings.table, Call("", "", kind="shell")):
        scope: Scope = "tree" if allowance.shared else "session"
        session.row(scope).get(TALLY, touched.Tally).add(count, state.prompt)
        session.touch(scope)
    changed, discarded = files(event.paths, event.more), files(event.discarded, event.more_discarded)
    return events.FilesChanged(session.context(), changed, event.undo, discarded)


def _follow_shell(session: Session, call: Call, *, failed: bool) -> None:
    state, move = session.state, call.move
    if move and not (failed and move.unless_failed):
        if move.shell not in state.shells:
            state.shells.pop(OPENED, None)
        state.shells = remember(state.shells, move.shell, move.directory, SHELLS)


def close_call(session: Session, event: wire.ToolDone) -> events.ToolDone | None:
    opened = session.state.calls.pop(event.call, None)
    if opened is None:
        return None
    status = exit_status(opened.call, event.exit)
    if event.echoed and opened.call.kind == "other":  # a command such as `make && echo ok` does more than it says
        opened.call = replace(opened.call, inert=True)
    if session.tree.note(opened.call, event.outcome, status):
        session.touch("tree")
    if event.outcome == "ok":
        _follow_shell(session, opened.call, failed=bool(status))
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
