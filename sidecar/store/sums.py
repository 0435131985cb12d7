"""Keeps running totals beside the turn records, so that a report does not read every record.

They know no time zone. Everything is summed by UTC day and by place, which is a host, a project and a harness. The
totals are also summed by quarter of an hour, from which the days of any zone can be put together. They change in the
same transaction as the rows.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from itertools import chain
from typing import NamedTuple, get_args

import msgspec

from policies.facts import DAY_MS
from policies.record import TurnRecord
from sidecar.days import start_of
from sidecar.store.database import Db, Table, marks
from sidecar.store.errors import MalformedError
from sidecar.store.long_names import indexed, whole_project
from sidecar.store.totals import (
    NOTHING,
    Count,
    Group,
    Longest,
    Totals,
    alike,
    calls_of,
    denials_of,
    groups_of,
    keep_longest,
    longest_of,
    total_of,
    totals_of,
)

QUARTER_MS = 15 * 60_000
PLACE, QUARTER, QUARTER_OF_ALL = "place", "quarter", "quarter of all"
"""With `model` and `failure`, the kinds of row in `sums`."""
OF_A_PLACE = ("host", "project", "harness")
ALIGNED_SINCE = 3652 * DAY_MS
"""1980. Since then, every zone has been whole quarters of an hour from UTC."""
FILL_PAGE = 5000

TAKEN = ("applied", "issued", "recorded")
"""The statuses of a command that was carried out, as far as the daemon knows."""
COUNTED = ("notice", "stop", "followup", "hold", "retry", "grant")
"""The commands that are counted from the decisions."""

FIGURES = ", ".join(Totals._fields)
_SUMMED = ", ".join(f"sum({name})" for name in Totals._fields)
_WHERE_AND_WHEN = "host, start, project, harness"
_AT_PLACE = "host = ? AND start = ? AND project = ? AND harness = ?"
_ADD_TOTALS = (
    f"INSERT INTO sums (kind, {_WHERE_AND_WHEN}, name, {FIGURES}) VALUES (?, ?, ?, ?, ?, ?, {marks(Totals._fields)})"
    f" ON CONFLICT (kind, {_WHERE_AND_WHEN}, name) DO UPDATE SET "
    + ", ".join(f"{name} = sums.{name} + excluded.{name}" for name in Totals._fields)
)
_ADD_COUNT = (
    f"INSERT INTO policy_sums ({_WHERE_AND_WHEN}, policy, command, observed, times) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
    f" ON CONFLICT ({_WHERE_AND_WHEN}, policy, command, observed)"
    " DO UPDATE SET times = policy_sums.times + excluded.times"
)
_CALL = ", ".join(Longest._fields)
_OFFER_CALL = (
    f"INSERT INTO longest_calls ({_WHERE_AND_WHEN}, {_CALL}) VALUES (?, ?, ?, ?, {marks(Longest._fields)})"
    f" ON CONFLICT ({_WHERE_AND_WHEN}, tool) DO UPDATE"
    " SET ms = excluded.ms, at = excluded.at, session = excluded.session, turn = excluded.turn"
    " WHERE (-excluded.ms, excluded.at, excluded.session, excluded.turn)"
    " < (-longest_calls.ms, longest_calls.at, longest_calls.session, longest_calls.turn)"
)

Cell = tuple[str, int, str, str]
"""A place on a day, or in a quarter of an hour: the values of `_WHERE_AND_WHEN`."""
Counts = Counter[tuple[Cell, str, str, int]]
"""By cell, policy, command and whether it was only observed."""

decode_turn = msgspec.json.Decoder(TurnRecord).decode


class Counted(NamedTuple):
    """What the sums need to know of a decision. The fields are its columns."""

    at: int
    host: str
    project: str
    harness: str
    policy: str
    command: str
    status: str


class Places(NamedTuple):
    """Some places. What is empty leaves none out."""

    hosts: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    harnesses: tuple[str, ...] = ()

    def between(self, since: int, until: int) -> tuple[str, tuple[str | int, ...]]:
        """Returns the SQL condition for these places' rows in a span of time, and its values."""
        terms = [f" AND {column} IN ({marks(names)})" for column, names in zip(OF_A_PLACE, self, strict=True) if names]
        return f"start >= ? AND start < ?{''.join(terms)}", (since, until, *chain(*self))


class Summed(NamedTuple):
    """The sums over a span of time."""

    days: list[tuple[str, Totals]]
    groups: list[tuple[Group, str, Totals]]
    counts: list[Count]
    longest: list[Longest]


def count_of(policy: str, command: str, status: str, times: int = 1) -> Count | None:
    """Returns how a report counts a decision, or None if it does not."""
    counts = command in COUNTED and (status in TAKEN or status == "observed")
    return Count(policy, command, status == "observed", times) if counts else None


def day_of(at: int) -> int:
    """Returns the start of a time's UTC day."""
    return at - at % DAY_MS


def whole_days(since: int, until: int) -> tuple[int, int]:
    """Returns the whole UTC days within a span, which the sums can serve. Its end may be before its start."""
    return day_of(max(since, ALIGNED_SINCE) + DAY_MS - 1), day_of(until)


def readable(texts: Iterable[str]) -> Iterator[TurnRecord]:
    """Yields the records that decode. A damaged one must not keep others from being saved or pruned."""
    for text in texts:
        try:
            yield decode_turn(text)
        except msgspec.DecodeError:
            continue


class Sums(Table):
    def change_turns(self, added: list[TurnRecord], removed: list[TurnRecord]) -> None:
        """Updates the sums for added and removed turns. Call it once the table `turns` has changed."""
        parts: defaultdict[tuple[str | int, ...], list[Totals]] = defaultdict(list)
        counts: Counts = Counter()
        for sign, turns in ((1, added), (-1, removed)):
            for kind, cell, name, part in _parts(turns):
                parts[kind, *cell, name].append(part if sign > 0 else part.negated())
            for turn in turns:
                for policy, command, observed, times in denials_of(turn):
                    counts[_cell(turn), policy, command, int(observed)] += sign * times
        totals = {key: total_of(same) if same[1:] else same[0] for key, same in parts.items()}
        self._db.executemany(_ADD_TOTALS, [(*key, *part) for key, part in sorted(totals.items()) if part != NOTHING])
        if emptied := [key for key, part in totals.items() if part.turns < 0]:
            self._db.executemany(f"DELETE FROM sums WHERE kind = ? AND {_AT_PLACE} AND name = ? AND turns = 0", emptied)
        self._add_counts(counts)
        self._withdraw_calls(_calls(removed) - _calls(added) if removed else set())
        self._offer_calls(added)

    def change_decisions(self, decisions: Iterable[Counted], sign: int) -> None:
        """Adds decisions to the sums, or with a `sign` of -1 takes them away."""
        counts: Counts = Counter()
        for decision in decisions:
            if count := count_of(decision.policy, decision.command, decision.status):
                counts[_cell(decision), count.policy, count.command, int(count.observed)] += sign
        self._add_counts(counts)

    def read(self, since: int, until: int, places: Places, zone: tzinfo) -> Summed:
        """Returns the sums over a span that `whole_days` gave."""
        where, values = places.between(since, until)

        def by(column: str, kind: str) -> Iterator[tuple[str, Totals]]:
            statement = f"SELECT {column}, {_SUMMED} FROM sums WHERE kind = ? AND {where} GROUP BY 1"
            return ((name, Totals(*map(int, row))) for name, *row in self._db.execute(statement, (kind, *values)))

        groups = [
            (group, whole_project(self._db, name) if group == "project" else name, totals)
            for group in get_args(Group)
            for name, totals in (by(group, PLACE) if group in OF_A_PLACE else by("name", group))
        ]
        counted = f"SELECT policy, command, observed, sum(times) FROM policy_sums WHERE {where} GROUP BY 1, 2, 3"
        rows = self._db.execute(counted, values)
        counts = [Count(policy, command, bool(observed), int(times)) for policy, command, observed, times in rows]
        longest: dict[str, Longest] = {}
        calls = f"FROM longest_calls WHERE {where}"
        tied = f"SELECT {_CALL} {calls} AND (tool, ms) IN (SELECT tool, max(ms) {calls} GROUP BY tool)"
        keep_longest(longest, map(Longest._make, self._db.execute(tied, values * 2)))
        hosts = tuple(name for group, name, _ in groups if group == "host")
        days = list(self._days(since, until, places._replace(hosts=hosts), zone, everywhere=not any(places)))
        return Summed(days, groups, counts, [*longest.values()])

    def projects(self, host: str | None) -> list[str]:
        """Returns every project that has a record."""
        statement = f"SELECT DISTINCT project FROM sums WHERE kind = '{PLACE}'" + (" AND host = ?" if host else "")
        return [whole_project(self._db, name) for (name,) in self._db.execute(statement, (host,) if host else ())]

    def _days(
        self, since: int, until: int, places: Places, zone: tzinfo, *, everywhere: bool
    ) -> Iterator[tuple[str, Totals]]:
        """Yields each local day's totals. `places` names its hosts, so that the index finds a day's quarters."""
        where, values = places.between(since, until)
        starts = self._db.execute(f"SELECT DISTINCT start FROM sums WHERE kind = '{PLACE}' AND {where}", values)
        # A UTC day meets three of a zone's days if the middle one is short.
        times = [start + offset for (start,) in starts for offset in (0, DAY_MS // 2, DAY_MS - 1)]
        kind, places = (QUARTER_OF_ALL, Places(("",))) if everywhere else (QUARTER, places)
        for day in sorted({datetime.fromtimestamp(at / 1000, zone).date() for at in times}):
            start, end = start_of(day, zone), start_of(day + timedelta(1), zone)
            where, values = places.between(max(since, start), min(until, end))
            row = self._db.execute(f"SELECT {_SUMMED} FROM sums WHERE kind = '{kind}' AND {where}", values).fetchone()
            if row[0]:
                yield day.isoformat(), Totals(*map(int, row))

    def _add_counts(self, counts: Counts) -> None:
        changed = sorted((*cell, *key, times) for (cell, *key), times in counts.items() if times)
        if changed:
            self._db.executemany(_ADD_COUNT, changed)
        if lowered := [(*cell, *key) for (cell, *key), times in counts.items() if times < 0]:
            emptied = f"{_AT_PLACE} AND policy = ? AND command = ? AND observed = ? AND times = 0"
            self._db.executemany(f"DELETE FROM policy_sums WHERE {emptied}", lowered)

    def _offer_calls(self, turns: Iterable[TurnRecord]) -> None:
        by_cell: defaultdict[Cell, list[TurnRecord]] = defaultdict(list)
        for turn in turns:
            by_cell[_cell(turn)].append(turn)
        if rows := sorted((*cell, *call) for cell, ended in by_cell.items() for call in longest_of(ended)):
            self._db.executemany(_OFFER_CALL, rows)

    def _withdraw_calls(self, gone: set[tuple[Cell, Longest]]) -> None:
        """Finds a day's longest calls again from its records, where one of them was removed."""
        for cell in sorted({cell for cell, _ in gone}):
            held = self._db.execute(f"SELECT {_CALL} FROM longest_calls WHERE {_AT_PLACE}", cell).fetchall()
            if any((cell, Longest(*row)) in gone for row in held):
                self._db.execute(f"DELETE FROM longest_calls WHERE {_AT_PLACE}", cell)
                statement = "SELECT record FROM turns WHERE host = ? AND at >= ? AND project = ? AND harness = ?"
                rows = self._db.execute(f"{statement} AND at < ?", (*cell, cell[1] + DAY_MS))
                self._offer_calls(readable(text for (text,) in rows))


def _cell(row: TurnRecord | Counted, period_ms: int = DAY_MS) -> Cell:
    return row.host, row.at - row.at % period_ms, indexed(row.project), row.harness


def _parts(turns: list[TurnRecord]) -> Iterator[tuple[str, Cell, str, Totals]]:
    """Yields what turns add to the table `sums`, by kind, cell and name."""
    for quarter, lot in alike(turns, lambda at: at - at % QUARTER_MS):
        totals, day = totals_of(lot), _cell(lot[0])
        yield QUARTER_OF_ALL, ("", quarter, "", ""), "", totals
        yield QUARTER, _cell(lot[0], QUARTER_MS), "", totals
        yield PLACE, day, "", totals
        yield from ((kind, day, name, part) for kind, name, part in groups_of(lot, totals) if kind not in OF_A_PLACE)


def _calls(turns: list[TurnRecord]) -> set[tuple[Cell, Longest]]:
    return {(_cell(turn), call) for turn in turns for call in calls_of(turn)}


def _pages(db: Db, table: str, columns: str) -> Iterator[list[tuple[object, ...]]]:
    statement, last = f"SELECT id, {columns} FROM {table} WHERE id > ? ORDER BY id LIMIT ?", 0
    while rows := db.execute(statement, (last, FILL_PAGE)).fetchall():
        yield [row[1:] for row in rows]
        last = rows[-1][0]


def _fill(db: Db) -> None:
    """Makes the sums of a store that comes from format 1, and so has none."""
    if any(db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall() for table in ("sums", "policy_sums")):
        return
    sums = Sums(db)
    for page in _pages(db, "turns", "record"):
        try:
            sums.change_turns([decode_turn(str(text)) for (text,) in page], [])
        except msgspec.DecodeError:
            raise MalformedError("a record is malformed") from None
    for page in _pages(db, "decisions", ", ".join(Counted._fields)):
        sums.change_decisions(map(Counted._make, page), 1)


_CELL = "host TEXT NOT NULL, start INTEGER NOT NULL, project TEXT NOT NULL, harness TEXT NOT NULL"
_ADDED_IN_3 = ("changed_files", "week_share")
FORMAT_2 = (
    f"""CREATE TABLE sums (
        kind TEXT NOT NULL, {_CELL}, name TEXT NOT NULL,
        {", ".join(f"{name} INTEGER NOT NULL" for name in Totals._fields if name not in _ADDED_IN_3)},
        PRIMARY KEY (kind, {_WHERE_AND_WHEN}, name)
    ) WITHOUT ROWID""",
    f"""CREATE TABLE policy_sums (
        {_CELL},
        policy TEXT NOT NULL, command TEXT NOT NULL, observed INTEGER NOT NULL, times INTEGER NOT NULL,
        PRIMARY KEY ({_WHERE_AND_WHEN}, policy, command, observed)
    ) WITHOUT ROWID""",
    f"""CREATE TABLE longest_calls (
        {_CELL},
        tool TEXT NOT NULL, ms INTEGER NOT NULL, at INTEGER NOT NULL, session TEXT NOT NULL, turn INTEGER NOT NULL,
        PRIMARY KEY ({_WHERE_AND_WHEN}, tool)
    ) WITHOUT ROWID""",
)
FORMAT_3: tuple[str | Callable[[Db], None], ...] = (
    *(f"ALTER TABLE sums ADD COLUMN {name} INTEGER NOT NULL DEFAULT 0" for name in _ADDED_IN_3),
    _fill,
)
