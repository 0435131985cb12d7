"""Sums that are kept beside the rows, so that a report does not read every record.

They know no time zone. Everything is summed by host and UTC day. The totals are also summed by quarter of an hour, from
which the days of any zone can be put together. They change in the same transaction as the rows.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple, get_args

import msgspec

from policies.facts import DAY_MS
from policies.record import TurnRecord
from sidecar.days import start_of
from sidecar.store.errors import MalformedError
from sidecar.store.sql import Db, Table, marks
from sidecar.store.totals import (
    NOTHING,
    Count,
    Group,
    Longest,
    Totals,
    calls_of,
    denials_of,
    groups_of,
    keep_longest,
    total_of,
    totals_of,
)

QUARTER_MS = 15 * 60_000
QUARTER = "quarter"
EVERY_HOST = ""
ALIGNED_SINCE = 3652 * DAY_MS
"""1980. Since then, every zone has been whole quarters of an hour from UTC."""
FILL_PAGE = 5000

TAKEN = ("applied", "issued", "recorded")
"""The statuses of a command that was carried out, as far as the daemon knows."""
COUNTED = ("notice", "stop", "followup", "hold", "retry", "grant")
"""The commands that are counted from the decisions."""

FIGURES = ", ".join(Totals._fields)
_SUMMED = ", ".join(f"sum({name})" for name in Totals._fields)
_ADD_TOTALS = (
    f"INSERT INTO sums (kind, host, start, name, {FIGURES}) VALUES (?, ?, ?, ?, {marks(Totals._fields)})"
    " ON CONFLICT (kind, host, start, name) DO UPDATE SET "
    + ", ".join(f"{name} = sums.{name} + excluded.{name}" for name in Totals._fields)
)
_ADD_COUNT = (
    "INSERT INTO policy_sums (start, host, policy, command, observed, times) VALUES (?, ?, ?, ?, ?, ?)"
    " ON CONFLICT (start, host, policy, command, observed) DO UPDATE SET times = policy_sums.times + excluded.times"
)
_OFFER_CALL = (
    "INSERT INTO longest_calls (start, host, tool, ms, at, session, turn) VALUES (?, ?, ?, ?, ?, ?, ?)"
    " ON CONFLICT (start, host, tool) DO UPDATE"
    " SET ms = excluded.ms, at = excluded.at, session = excluded.session, turn = excluded.turn"
    " WHERE (-excluded.ms, excluded.at, excluded.session, excluded.turn)"
    " < (-longest_calls.ms, longest_calls.at, longest_calls.session, longest_calls.turn)"
)

decode_turn = msgspec.json.Decoder(TurnRecord).decode


class Counted(NamedTuple):
    """What the sums need to know of a decision. The fields are its columns."""

    at: int
    host: str
    policy: str
    command: str
    status: str


class Summed(NamedTuple):
    """The sums over a span of time."""

    days: list[tuple[str, Totals]]
    groups: list[tuple[Group, str, Totals]]
    counts: list[Count]
    longest: list[Longest]


def count_of(policy: str, command: str, status: str, times: int = 1) -> Count | None:
    """None for decisions that a report does not count."""
    counts = command in COUNTED and (status in TAKEN or status == "observed")
    return Count(policy, command, status == "observed", times) if counts else None


def day_of(at: int) -> int:
    """The start of its UTC day."""
    return at - at % DAY_MS


def whole_days(since: int, until: int) -> tuple[int, int]:
    """The part of a span that the sums can serve. It is empty if the second is not above the first."""
    return day_of(max(since, ALIGNED_SINCE) + DAY_MS - 1), day_of(until)


def readable(texts: Iterable[str]) -> Iterator[TurnRecord]:
    """The records that decode. A damaged one must not keep others from being saved or pruned."""
    for text in texts:
        try:
            yield decode_turn(text)
        except msgspec.DecodeError:
            continue


class Sums(Table):
    def change_turns(self, added: list[TurnRecord], removed: list[TurnRecord]) -> None:
        """Call it once the table `turns` has changed in that way."""
        parts: defaultdict[tuple[str, str, int, str], list[Totals]] = defaultdict(list)
        counts: Counter[tuple[int, str, str, str, int]] = Counter()
        for sign, turns in ((1, added), (-1, removed)):
            for turn in turns:
                for key, part in _parts(turn):
                    parts[key].append(part if sign > 0 else part.negated())
                for policy, command, observed, times in denials_of(turn):
                    counts[day_of(turn.at), turn.host, policy, command, int(observed)] += sign * times
        totals = {key: total_of(alike) if alike[1:] else alike[0] for key, alike in parts.items()}
        self._db.executemany(_ADD_TOTALS, [(*key, *part) for key, part in sorted(totals.items()) if part != NOTHING])
        if emptied := [key for key, part in totals.items() if part.turns < 0]:
            statement = "DELETE FROM sums WHERE kind = ? AND host = ? AND start = ? AND name = ? AND turns = 0"
            self._db.executemany(statement, emptied)
        self._add_counts(counts)
        self._withdraw_calls(_calls(removed) - _calls(added) if removed else set())
        self._offer_calls(added)

    def change_decisions(self, decisions: Iterable[Counted], sign: int) -> None:
        """Adds them, or with a `sign` of -1 takes them away."""
        counts: Counter[tuple[int, str, str, str, int]] = Counter()
        for at, host, policy, command, status in decisions:
            if count := count_of(policy, command, status):
                counts[day_of(at), host, policy, command, int(count.observed)] += sign
        self._add_counts(counts)

    def read(self, since: int, until: int, host: str | None, zone: tzinfo) -> Summed:
        """Takes a span from `whole_days`."""
        where = "start >= ? AND start < ?" + (" AND host = ?" if host else "")
        values = (since, until, host) if host else (since, until)
        by_name = f"SELECT name, {_SUMMED} FROM sums WHERE kind = ? AND {where} GROUP BY name"
        groups = [
            (kind, name, Totals(*map(int, figures)))
            for kind in get_args(Group)
            for name, *figures in self._db.execute(by_name, (kind, *values))
        ]
        counted = f"SELECT policy, command, observed, sum(times) FROM policy_sums WHERE {where} GROUP BY 1, 2, 3"
        rows = self._db.execute(counted, values)
        counts = [Count(policy, command, bool(observed), int(times)) for policy, command, observed, times in rows]
        longest: dict[str, Longest] = {}
        calls = self._db.execute(f"SELECT tool, ms, at, session, turn FROM longest_calls WHERE {where}", values)
        keep_longest(longest, map(Longest._make, calls))
        return Summed(list(self._days(since, until, host or EVERY_HOST, zone)), groups, counts, [*longest.values()])

    def projects(self, host: str | None) -> list[str]:
        """Every project that has a record."""
        statement = "SELECT DISTINCT name FROM sums WHERE kind = 'project'" + (" AND host = ?" if host else "")
        return [name for (name,) in self._db.execute(statement, (host,) if host else ())]

    def _days(self, since: int, until: int, host: str, zone: tzinfo) -> Iterator[tuple[str, Totals]]:
        quarters = f"FROM sums WHERE kind = '{QUARTER}' AND host = ? AND start >= ? AND start < ?"
        following = f"SELECT start {quarters} ORDER BY start LIMIT 1"
        while first := self._db.execute(following, (host, since, until)).fetchone():
            day = datetime.fromtimestamp(first[0] / 1000, zone).date()
            since = min(until, max(first[0] + QUARTER_MS, start_of(day + timedelta(1), zone)))
            figures = self._db.execute(f"SELECT {_SUMMED} {quarters}", (host, first[0], since)).fetchone()
            yield day.isoformat(), Totals(*(int(figure or 0) for figure in figures))

    def _add_counts(self, counts: Counter[tuple[int, str, str, str, int]]) -> None:
        if changed := sorted((*key, times) for key, times in counts.items() if times):
            self._db.executemany(_ADD_COUNT, changed)
        if lowered := [key for key, times in counts.items() if times < 0]:
            self._db.executemany(
                "DELETE FROM policy_sums WHERE start = ? AND host = ? AND policy = ? AND command = ? AND observed = ?"
                " AND times = 0",
                lowered,
            )

    def _offer_calls(self, turns: Iterable[TurnRecord]) -> None:
        longest: dict[tuple[int, str], dict[str, Longest]] = {}
        for turn in turns:
            keep_longest(longest.setdefault((day_of(turn.at), turn.host), {}), calls_of(turn))
        if rows := sorted((*key, *call) for key, calls in longest.items() for call in calls.values()):
            self._db.executemany(_OFFER_CALL, rows)

    def _withdraw_calls(self, gone: set[tuple[str, Longest]]) -> None:
        """A longest call cannot be subtracted. Where one has gone, its day's records say which is the longest now."""
        for start, host in sorted({(day_of(call.at), host) for host, call in gone}):
            of_day = "FROM longest_calls WHERE start = ? AND host = ?"
            held = self._db.execute(f"SELECT tool, ms, at, session, turn {of_day}", (start, host)).fetchall()
            if any((host, Longest(*row)) in gone for row in held):
                self._db.execute(f"DELETE {of_day}", (start, host))
                statement = "SELECT record FROM turns WHERE host = ? AND at >= ? AND at < ?"
                rows = self._db.execute(statement, (host, start, start + DAY_MS))
                self._offer_calls(readable(text for (text,) in rows))


def _parts(turn: TurnRecord) -> Iterator[tuple[tuple[str, str, int, str], Totals]]:
    totals = totals_of(turn)
    for host in {turn.host, EVERY_HOST}:
        yield (QUARTER, host, turn.at - turn.at % QUARTER_MS, ""), totals
    for kind, name, part in groups_of(turn, totals):
        yield (kind, turn.host, day_of(turn.at), name), part


def _calls(turns: list[TurnRecord]) -> set[tuple[str, Longest]]:
    return {(turn.host, call) for turn in turns for call in calls_of(turn)}


def _pages(db: Db, table: str, columns: str) -> Iterator[list[tuple[object, ...]]]:
    statement, last = f"SELECT id, {columns} FROM {table} WHERE id > ? ORDER BY id LIMIT ?", 0
    while rows := db.execute(statement, (last, FILL_PAGE)).fetchall():
        yield [row[1:] for row in rows]
        last = rows[-1][0]


def _fill(db: Db) -> None:
    sums = Sums(db)
    for page in _pages(db, "turns", "record"):
        try:
            sums.change_turns([decode_turn(str(text)) for (text,) in page], [])
        except msgspec.DecodeError:
            raise MalformedError("a record is malformed") from None
    for page in _pages(db, "decisions", ", ".join(Counted._fields)):
        sums.change_decisions(map(Counted._make, page), 1)


FORMAT_2 = (
    f"""CREATE TABLE sums (
        kind TEXT NOT NULL, host TEXT NOT NULL, start INTEGER NOT NULL, name TEXT NOT NULL,
        {", ".join(f"{name} INTEGER NOT NULL" for name in Totals._fields)},
        PRIMARY KEY (kind, host, start, name)
    ) WITHOUT ROWID""",
    """CREATE TABLE policy_sums (
        start INTEGER NOT NULL, host TEXT NOT NULL, policy TEXT NOT NULL, command TEXT NOT NULL,
        observed INTEGER NOT NULL, times INTEGER NOT NULL,
        PRIMARY KEY (start, host, policy, command, observed)
    ) WITHOUT ROWID""",
    """CREATE TABLE longest_calls (
        start INTEGER NOT NULL, host TEXT NOT NULL, tool TEXT NOT NULL,
        ms INTEGER NOT NULL, at INTEGER NOT NULL, session TEXT NOT NULL, turn INTEGER NOT NULL,
        PRIMARY KEY (start, host, tool)
    ) WITHOUT ROWID""",
    _fill,
)
