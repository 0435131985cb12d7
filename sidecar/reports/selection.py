"""The filters that `turns`, `report` and `decisions` share."""

import argparse
import os
from collections import defaultdict
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.reports.times import FORMS, parse_time
from sidecar.reports.words import SESSION_PREFIX, moment, short
from sidecar.settings import Settings
from sidecar.store.database import Db
from sidecar.terminal import plain

LATEST = 20
NAMED_SESSIONS = 5
BRIDGE_POLICY = "on_failure"
"""The ledger's name for whatever denied a call while the daemon was away."""


@dataclass(frozen=True)
class Selection:
    since: int | None = None
    until: int | None = None
    """Not itself included."""
    sessions: tuple[str, ...] = ()
    """The one that was asked for, then its subagents."""
    projects: tuple[str, ...] = ()
    """The spellings of one directory."""
    policies: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()

    def describe(self, zone: tzinfo) -> str:
        parts = (
            self.since is not None and f"since {moment(self.since, zone)}",
            self.until is not None and f"before {moment(self.until, zone)}",
            self.sessions and f"session {short(self.sessions[0])}{' and its subagents' if self.sessions[1:] else ''}",
            self.projects and f"project {self.projects[0]}",
            self.policies and f"policy {' or '.join(self.policies)}",
            self.commands and f"command {' or '.join(self.commands)}",
            self.ids and f"id {' or '.join(map(str, self.ids))}",
        )
        return ", ".join(str(part) for part in parts if part)


def add_filters(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("filters", f"WHEN is {FORMS}. Days follow the `timezone` setting.")
    group.add_argument("--since", metavar="WHEN", help="from this time on")
    group.add_argument("--until", metavar="WHEN", help="up to this time, or to the end of this day")
    group.add_argument(
        "--session", type=filled, metavar="ID", help="one session and its subagents; the start of its id will do"
    )
    group.add_argument("--project", type=filled, metavar="DIR", help="the sessions that started in this directory")
    group.add_argument(
        "--policy", type=filled, metavar="NAME", help="where this policy acted, such as budget, loop or guards"
    )
    return group


def add_limit(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--limit", "-n", type=positive, metavar="N", help=f"the latest N (the table's default: {LATEST})"
    )
    group.add_argument("--all", action="store_true", help="all of them (the default for other formats)")


def limit_of(options: argparse.Namespace) -> int | None:
    limit: int | None = options.limit or (None if options.all or options.format else LATEST)
    return limit


def positive(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 10**15):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number of up to 15 digits")
    return int(text)


def utf8(text: str) -> str:
    if text != text.encode(errors="replace").decode():
        raise argparse.ArgumentTypeError(f"{text!r} is not UTF-8 text")
    return text


def filled(text: str) -> str:
    """An empty one, from an unset variable say, must not select everything."""
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return utf8(text)


def select(options: argparse.Namespace, db: Db, settings: Settings, now: int) -> Selection:
    since, until = (
        None if text is None else parse_time(flag, text, settings.zone(), now)
        for flag, text in (("--since", options.since), ("--until", options.until))
    )
    if since is not None and until is not None and since >= until:
        raise SidecarError(f"--since {options.since} is not before --until {options.until}")
    return Selection(
        since,
        until,
        _with_subagents(db, find_session(db, options.session)) if options.session else (),
        _spellings(options.project) if options.project else (),
        _policies(db, settings, options.policy) if options.policy else (),
    )


def find_session(db: Db, given: str) -> str:
    """The session with that id, or else the only one that starts so. If there is none, `given` itself."""
    found = sorted(
        {
            session
            for table in ("turns", "decisions")
            for start in (given, SESSION_PREFIX + given)
            for (session,) in db.execute(
                f"SELECT DISTINCT session FROM {table} WHERE session BETWEEN ? AND ? ORDER BY session LIMIT ?",
                (start, start + "\U0010ffff", NAMED_SESSIONS + 1),
            )
        }
    )
    for exact in (given, SESSION_PREFIX + given):
        if exact in found:
            return exact
    if len(found) > 1:
        names = [*found[:NAMED_SESSIONS], *(["and more"] if found[NAMED_SESSIONS:] else [])]
        raise SidecarError(plain(f"--session {given} fits several sessions: {', '.join(names)}"))
    return found[0] if found else given


def _with_subagents(db: Db, session: str) -> tuple[str, ...]:
    children = defaultdict(list)
    for child, parent in db.execute(
        "SELECT DISTINCT session, json_extract(record, '$.parent') AS parent FROM turns"
        " WHERE at >= (SELECT min(started) FROM turns WHERE session = ?) AND parent IS NOT NULL",
        (session,),
    ):
        children[parent].append(child)
    tree = [session]
    for member in tree:
        tree += children.pop(member, ())
    return tuple(tree)


def _spellings(directory: str) -> tuple[str, ...]:
    """As given too, since the project may be on another machine."""
    path = Path(os.path.expanduser(directory))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    return tuple(dict.fromkeys((str(path.absolute()), str(path.resolve()), directory)))


def _policies(db: Db, settings: Settings, name: str) -> tuple[str, ...]:
    if named := [policy.name for policy in settings.policies if name in (policy.name, policy.table_name)]:
        return tuple(dict.fromkeys(named))
    # A plugin that was since removed has left its decisions behind.
    if name == BRIDGE_POLICY or db.execute("SELECT 1 FROM decisions WHERE policy = ? LIMIT 1", (name,)).fetchone():
        return (name,)
    known = {word for policy in settings.policies for word in (policy.name, policy.table_name)} | {BRIDGE_POLICY}
    raise SidecarError(f"--policy {name!r} is not a policy; use one of {', '.join(sorted(known))}")
