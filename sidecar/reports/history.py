"""Reads the selected turns and decisions from the store, whether or not the daemon runs."""

import argparse
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Literal

import msgspec

from policies import meter
from policies.record import TurnRecord
from sidecar.days import now_ms
from sidecar.encoding import encode_json
from sidecar.errors import SidecarError
from sidecar.paths import Paths, locate
from sidecar.reports.selection import Selection, select
from sidecar.reports.words import moment
from sidecar.settings import Settings, load
from sidecar.store.database import Db, explained, open_reader
from sidecar.store.ledger import DECISION_COLUMNS, Decision, decision_from, decode_turn
from sidecar.store.pause import read_pause

PAGE = 2000
"""Rows in one read. A read that stays open, behind a pager say, would keep the daemon's write-ahead log growing."""
FIRST = (-(2**62), 0)
AMONG = "IN (SELECT value FROM json_each(?))"

Table = Literal["turns", "decisions"]
Position = tuple[int, int]
"""A row's time and id."""


class History:
    def __init__(self, db: Db, paths: Paths, settings: Settings, now: int) -> None:
        self.db, self.paths, self.settings, self.now = db, paths, settings, now
        self.zone = settings.zone()
        self.selection = Selection()

    def latest(self, table: Table, limit: int | None) -> Position:
        """The last row to skip so that `limit` are left. `FIRST` if that is all of them."""
        if limit is None:
            return FIRST
        where, values = _where(table, self.selection)
        statement = f"SELECT at, id FROM {table} WHERE {where} ORDER BY at DESC, id DESC LIMIT 1 OFFSET ?"
        return self.db.execute(statement, (*values, limit)).fetchone() or FIRST

    def turns(self, after: Position = FIRST) -> Iterator[TurnRecord]:
        return (decode_turn(record) for (record,) in self._rows("turns", "record", after))

    def decisions(self, after: Position = FIRST) -> Iterator[Decision]:
        return map(decision_from, self._rows("decisions", DECISION_COLUMNS, after))

    def _rows(self, table: Table, columns: str, after: Position) -> Iterator[tuple[Any, ...]]:
        """Oldest first."""
        # With two lower bounds on the time, SQLite may start every page at the first.
        if self.selection.since is not None:
            after = max(after, (self.selection.since, 0))
        where, values = _where(table, replace(self.selection, since=None))
        statement = f"SELECT at, id, {columns} FROM {table} WHERE {where} AND (at, id) > (?, ?) ORDER BY at, id LIMIT ?"
        while rows := self.db.execute(statement, (*values, *after, PAGE)).fetchall():
            yield from (row[2:] for row in rows)
            after = rows[-1][:2]

    def count_decisions(self) -> list[tuple[str, str, str, int]]:
        """By policy, command and status."""
        where, values = _where("decisions", self.selection)
        statement = f"SELECT policy, command, status, count(*) FROM decisions WHERE {where} GROUP BY 1, 2, 3"
        return self.db.execute(statement, values).fetchall()

    def gaps(self, after: Position) -> tuple[int, int]:
        """How many turns had a gap, and how many calls ran unchecked in them, whichever policy was asked for."""
        s = self.selection
        where, values = _where("turns", Selection(max(s.since or 0, after[0]), s.until, s.sessions, s.projects))
        turns, calls = self.db.execute(
            f"SELECT count(*), total(json_extract(record, '$.unchecked')) FROM turns WHERE {where}"
            " AND json_extract(record, '$.gap', '$.unchecked') != '[false,0]'",
            values,
        ).fetchone()
        return turns, int(calls)

    def why_empty(self, table: Table) -> str:
        def latest(of: Table) -> str | None:
            (at,) = self.db.execute(f"SELECT max(at) FROM {of}").fetchone()
            return None if at is None else moment(at, self.zone)

        if last := latest(table):
            return f"No {table} match: {self.selection.describe(self.zone)}. The latest of all is from {last}."
        if last := latest("turns"):
            return f"No decisions yet: no policy has had to act. The latest turn ended at {last}."
        return (
            f"No {table} yet in {self.paths.store}. Run `sidecar install` and `sidecar run`, then use dsh. "
            "If you have, try `sidecar doctor`. A team's store is on the daemon's machine: run this there."
        )

    def warnings(self) -> list[str]:
        """What keeps the sidecar from guarding or metering right now."""
        pause, found = read_pause(self.db), []
        if pause.holds(self.now):
            until = f" until {moment(pause.until, self.zone)}" if pause.until else ""
            found.append(f"Guarding is paused{until}; metering goes on. `sidecar resume` ends the pause.")
        if self.settings.mode == "observe":
            found.append('Only observing (mode = "observe"): decisions are recorded, and none is enforced.')
        if not self.settings.table(meter.POLICY).enabled:
            found.append("The meter is off ([meter] enabled = false): new turns are not recorded.")
        return found


@contextmanager
def open_history(options: argparse.Namespace, *, filtered: bool = True) -> Iterator[History]:
    paths = locate(options.config)
    settings = load(paths)
    with explained(paths.store), closing(open_reader(paths.store)) as db:
        history = History(db, paths, settings, now_ms())
        if filtered:
            history.selection = select(options, db, settings, history.now)
        try:
            yield history
        except msgspec.DecodeError as error:
            raise SidecarError(f"{paths.store}: a record is damaged ({error}); restore a backup") from None


def _where(table: Table, s: Selection) -> tuple[str, list[object]]:
    terms: list[tuple[str, object]] = [
        ("at >= ?", s.since),
        ("at < ?", s.until),
        (f"session {AMONG}", s.sessions),
        (f"project {AMONG}", s.projects),
    ]
    if table == "decisions":
        terms += [(f"policy {AMONG}", s.policies), (f"command {AMONG}", s.commands), (f"id {AMONG}", s.ids)]
    else:
        # Imported denials, and the bridge's own, are in the record alone.
        acted = (
            "EXISTS (SELECT 1 FROM (SELECT key AS policy FROM json_each(record, '$.denials') UNION ALL"
            " SELECT policy FROM decisions AS d WHERE (d.session, d.turn, d.host) = (turns.session, turns.turn,"
            f" turns.host)) WHERE policy {AMONG})"
        )
        terms.append((acted, s.policies))
    used = [(term, value) for term, value in terms if value not in (None, ())]
    values = [encode_json(value).decode() if isinstance(value, tuple) else value for _, value in used]
    return " AND ".join(term for term, _ in used) or "1", values
