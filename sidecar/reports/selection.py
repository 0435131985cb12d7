"""Works out which turns and decisions a person's filters select."""

import os
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

from sidecar.errors import SidecarError
from sidecar.protocol.projects import project_of
from sidecar.reports.clock import moment
from sidecar.reports.report_source import Books
from sidecar.reports.times import parse_time
from sidecar.reports.words import SESSION_PREFIX, short
from sidecar.store.history import Selection
from sidecar.terminal import plain

NAMED_SESSIONS = 5


class Filters(NamedTuple):
    """As they were typed."""

    since: str | None = None
    until: str | None = None
    session: str | None = None
    project: str | None = None
    policy: str | None = None
    host: str | None = None
    harness: str | None = None
    model: str | None = None


def describe(selection: Selection, zone: tzinfo) -> str:
    sessions = selection.sessions
    parts = (
        selection.since is not None and f"since {moment(selection.since, zone)}",
        selection.until is not None and f"before {moment(selection.until, zone)}",
        sessions and f"session {short(sessions[0])}{' and its subagents' if sessions[1:] else ''}",
        selection.projects and f"project {selection.projects[0]}",
        selection.host and f"host {selection.host}",
        selection.harness and f"harness {selection.harness}",
        selection.model and f"model {selection.model}",
        selection.policies and f"policy {' or '.join(selection.policies)}",
        selection.commands and f"command {' or '.join(selection.commands)}",
        selection.ids and f"id {' or '.join(map(str, selection.ids))}",
    )
    return ", ".join(str(part) for part in parts if part)


def select(filters: Filters, books: Books, zone: tzinfo, now: int) -> Selection:
    since, until = (
        None if text is None else parse_time(flag, text, zone, now)
        for flag, text in (("--since", filters.since), ("--until", filters.until))
    )
    if since is not None and until is not None and since >= until:
        raise SidecarError(f"--since {filters.since} is not before --until {filters.until}")
    return Selection(
        since,
        until,
        sessions=books.with_subagents(find_session(books, filters.session)) if filters.session else (),
        projects=_projects(books, filters.project) if filters.project else (),
        policies=books.policies_named(filters.policy) if filters.policy else (),
        host=filters.host,
        harness=filters.harness,
        model=filters.model,
    )


def find_session(books: Books, given: str) -> str:
    """The session with that id, or else the only one that starts so. If there is none, `given` itself."""
    starts = (given, SESSION_PREFIX + given)
    found = sorted({name for start in starts for name in books.sessions_starting(start, NAMED_SESSIONS + 1)})
    for exact in starts:
        if exact in found:
            return exact
    if len(found) > 1:
        names = [*found[:NAMED_SESSIONS], *(["and more"] if found[NAMED_SESSIONS:] else [])]
        raise SidecarError(plain(f"--session {given} fits several sessions: {', '.join(names)}"))
    return found[0] if found else given


def _projects(books: Books, directory: str) -> tuple[str, ...]:
    """The folder's project first. Older records name the folder in which a session started, so those in it follow."""
    path = Path(os.path.expanduser(directory))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    spellings = (str(path.absolute()), str(path.resolve()))
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name that is too long
        return tuple(dict.fromkeys((*spellings, directory)))  # as given too, since it may be on another machine
    project = project_of(path)
    within = [name for name in books.projects() if Path(name).is_absolute() and project_of(name) == project]
    return tuple(dict.fromkeys((project, *spellings, *within)))
