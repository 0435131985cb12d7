"""Turns a person's filters, such as `--since` and `--session`, into a selection of turns and decisions."""

import os
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from sidecar.days import DURATION_EXAMPLES, local, moment, parse_duration, start_of
from sidecar.errors import SidecarError
from sidecar.host.workspace.projects import project_of
from sidecar.reports.report_source import ReportSource
from sidecar.reports.words import SESSION_PREFIX, short
from sidecar.store.history import Selection
from sidecar.terminal import plain

NAMED_SESSIONS = 5
TIME_FORMS = f"2026-12-02, 2026-12-02T14:30, today, yesterday, or an age such as {DURATION_EXAMPLES}"
DAYS_BACK = {"today": 0, "yesterday": 1}


class Filters(NamedTuple):
    """The filter flags as they were typed."""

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


def select(filters: Filters, source: ReportSource, zone: tzinfo, now: int) -> Selection:
    since, until = (
        None if text is None else parse_time(flag, text, zone, now)
        for flag, text in (("--since", filters.since), ("--until", filters.until))
    )
    if since is not None and until is not None and since >= until:
        raise SidecarError(f"--since {filters.since} is not before --until {filters.until}")
    return Selection(
        since,
        until,
        sessions=source.with_subagents(find_session(source, filters.session)) if filters.session else (),
        projects=_projects(source, filters.project) if filters.project else (),
        policies=source.policies_named(filters.policy) if filters.policy else (),
        host=filters.host,
        harness=filters.harness,
        model=filters.model,
    )


def find_session(source: ReportSource, given: str) -> str:
    """Returns the session with that id, or else the only one that starts so. If there is none, `given` itself."""
    starts = (given, SESSION_PREFIX + given)
    found = sorted({name for start in starts for name in source.sessions_starting(start, NAMED_SESSIONS + 1)})
    for exact in starts:
        if exact in found:
            return exact
    if len(found) > 1:
        names = [*found[:NAMED_SESSIONS], *(["and more"] if found[NAMED_SESSIONS:] else [])]
        raise SidecarError(plain(f"--session {given} fits several sessions: {', '.join(names)}"))
    return found[0] if found else given


def _projects(source: ReportSource, directory: str) -> tuple[str, ...]:
    """Returns the folder's project, then the folders within it, since older records name where a session started."""
    path = Path(os.path.expanduser(directory))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    spellings = (str(path.absolute()), str(path.resolve()))
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name that is too long
        return tuple(dict.fromkeys((*spellings, directory)))  # as given too, since it may be on another machine
    project = project_of(path)
    within = [name for name in source.projects() if Path(name).is_absolute() and project_of(name) == project]
    return tuple(dict.fromkeys((project, *spellings, *within)))


def parse_time(flag: str, text: str, zone: tzinfo, now: int) -> int:
    """Returns the time that a flag names. A day means its start, and for `--until` its end."""
    word = text.strip().lower()
    if (age := parse_duration(word)) is not None:
        return max(0, now - age)
    with suppress(ValueError, OverflowError):
        if day := _day(word, local(now, zone).date()):
            at = start_of(day + timedelta(flag == "--until"), zone)
        else:
            time = datetime.fromisoformat(word.upper())
            at = round(time.replace(tzinfo=time.tzinfo or zone).timestamp() * 1000)
        local(at, zone)  # a time at the calendar's edge could not be printed
        return max(0, at)
    raise SidecarError(f"{flag} {text!r} is not a time; use {TIME_FORMS}")


def _day(word: str, today: date) -> date | None:
    if word in DAYS_BACK:
        return today - timedelta(DAYS_BACK[word])
    try:
        return date.fromisoformat(word)
    except ValueError:
        return None
