"""Works out which turns and decisions a person's filters select."""

import os
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

from sidecar.engine.calls import ON_FAILURE
from sidecar.errors import SidecarError
from sidecar.reports.times import parse_time
from sidecar.reports.words import SESSION_PREFIX, moment, short
from sidecar.settings import Settings
from sidecar.store import Store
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


def describe(selection: Selection, zone: tzinfo) -> str:
    sessions = selection.sessions
    parts = (
        selection.since is not None and f"since {moment(selection.since, zone)}",
        selection.until is not None and f"before {moment(selection.until, zone)}",
        sessions and f"session {short(sessions[0])}{' and its subagents' if sessions[1:] else ''}",
        selection.projects and f"project {selection.projects[0]}",
        selection.policies and f"policy {' or '.join(selection.policies)}",
        selection.commands and f"command {' or '.join(selection.commands)}",
        selection.ids and f"id {' or '.join(map(str, selection.ids))}",
    )
    return ", ".join(str(part) for part in parts if part)


def select(filters: Filters, store: Store, settings: Settings, now: int) -> Selection:
    since, until = (
        None if text is None else parse_time(flag, text, settings.zone(), now)
        for flag, text in (("--since", filters.since), ("--until", filters.until))
    )
    if since is not None and until is not None and since >= until:
        raise SidecarError(f"--since {filters.since} is not before --until {filters.until}")
    return Selection(
        since,
        until,
        sessions=store.turns.with_subagents(find_session(store, filters.session)) if filters.session else (),
        projects=_spellings(filters.project) if filters.project else (),
        policies=_policies(store, settings, filters.policy) if filters.policy else (),
    )


def find_session(store: Store, given: str) -> str:
    """The session with that id, or else the only one that starts so. If there is none, `given` itself."""
    starts = (given, SESSION_PREFIX + given)
    found = sorted({name for start in starts for name in store.history.sessions_starting(start, NAMED_SESSIONS + 1)})
    for exact in starts:
        if exact in found:
            return exact
    if len(found) > 1:
        names = [*found[:NAMED_SESSIONS], *(["and more"] if found[NAMED_SESSIONS:] else [])]
        raise SidecarError(plain(f"--session {given} fits several sessions: {', '.join(names)}"))
    return found[0] if found else given


def _spellings(directory: str) -> tuple[str, ...]:
    """As given too, since the project may be on another machine."""
    path = Path(os.path.expanduser(directory))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    return tuple(dict.fromkeys((str(path.absolute()), str(path.resolve()), directory)))


def _policies(store: Store, settings: Settings, name: str) -> tuple[str, ...]:
    if named := [policy.name for policy in settings.policies if name in (policy.name, policy.table_name)]:
        return tuple(dict.fromkeys(named))
    # A plugin that was since removed has left its decisions behind.
    if name == ON_FAILURE or store.decisions.has_policy(name):
        return (name,)
    known = {word for policy in settings.policies for word in (policy.name, policy.table_name)} | {ON_FAILURE}
    raise SidecarError(f"--policy {name!r} is not a policy; use one of {', '.join(sorted(known))}")
