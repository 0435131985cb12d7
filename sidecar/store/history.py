"""Turns and decisions chosen by the filters that the reports share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from policies.record import TurnRecord
from sidecar.store import decisions
from sidecar.store.decisions import Decision, decision_from
from sidecar.store.sql import Table, marks
from sidecar.store.turns import Position, decode_turn, denier_mark

PAGE = 2000
"""Rows in one read. A read that stays open, behind a pager say, would keep the daemon's write-ahead log growing."""
FIRST = (-(2**62), 0)

Listed = Literal["turns", "decisions"]


@dataclass(frozen=True)
class Selection:
    """What is empty or None leaves nothing out."""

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


class History(Table):
    def skip_to_latest(self, table: Listed, selection: Selection, limit: int) -> Position:
        """The last row to skip so that `limit` are left. `FIRST` if that is all of them."""
        where, values = _where(table, selection)
        statement = f"SELECT at, id FROM {table} WHERE {where} ORDER BY at DESC, id DESC LIMIT 1 OFFSET ?"
        return self._db.execute(statement, (*values, limit)).fetchone() or FIRST

    def turns(self, selection: Selection, after: Position = FIRST) -> Iterator[TurnRecord]:
        """Oldest first."""
        return (decode_turn(record) for (record,) in self._rows("turns", "record", selection, after))

    def decisions(self, selection: Selection, after: Position = FIRST) -> Iterator[Decision]:
        """Oldest first."""
        return map(decision_from, self._rows("decisions", decisions.COLUMNS, selection, after))

    def count_decisions(self, selection: Selection) -> list[tuple[str, str, str, int]]:
        """By policy, command and status."""
        where, values = _where("decisions", selection)
        statement = f"SELECT policy, command, status, count(*) FROM decisions WHERE {where} GROUP BY 1, 2, 3"
        return self._db.execute(statement, values).fetchall()

    def gaps(self, selection: Selection) -> tuple[int, int]:
        """How many turns had a gap, and how many calls ran unchecked in them."""
        where, values = _where("turns", selection)
        statement = f"SELECT count(*), sum(unchecked) FROM turns WHERE {where} AND gap + unchecked > 0"
        turns, calls = self._db.execute(statement, values).fetchone()
        return turns, int(calls or 0)

    def latest_time(self, table: Listed) -> int | None:
        at: int | None = self._db.execute(f"SELECT max(at) FROM {table}").fetchone()[0]
        return at

    def sessions_starting(self, start: str, limit: int) -> set[str]:
        """Up to `limit` from each table."""
        return {
            session
            for table in ("turns", "decisions")
            for (session,) in self._db.execute(
                f"SELECT DISTINCT session FROM {table} WHERE session BETWEEN ? AND ? ORDER BY session LIMIT ?",
                (start, start + "\U0010ffff", limit),
            )
        }

    def _rows(self, table: Listed, columns: str, selection: Selection, after: Position) -> Iterator[tuple[Any, ...]]:
        # With two lower bounds on the time, SQLite may start every page at the first.
        if selection.since is not None:
            after = max(after, (selection.since, 0))
        where, values = _where(table, replace(selection, since=None))
        statement = f"SELECT at, id, {columns} FROM {table} WHERE {where} AND (at, id) > (?, ?) ORDER BY at, id LIMIT ?"
        while rows := self._db.execute(statement, (*values, *after, PAGE)).fetchall():
            yield from (row[2:] for row in rows)
            after = rows[-1][:2]


def _where(table: Listed, selection: Selection) -> tuple[str, list[object]]:
    terms, values = ["1 = 1"], list[object]()
    for term, time in (("at >= ?", selection.since), ("at < ?", selection.until)):
        if time is not None:
            terms.append(term)
            values.append(time)
    among: dict[str, tuple[object, ...]] = {"session": selection.sessions, "project": selection.projects}
    if table == "decisions":
        among |= {"policy": selection.policies, "command": selection.commands, "id": selection.ids}
    for column, allowed in among.items():
        if allowed:
            terms.append(f"{column} IN ({marks(allowed)})")
            values += allowed
    if table == "turns" and (policies := selection.policies):
        # Imported denials, and the bridge's own, are in the record alone.
        denied = "replace(denied_by, ?, '') != denied_by OR " * len(policies)
        terms.append(
            f"({denied}EXISTS (SELECT 1 FROM decisions AS d WHERE d.session = turns.session AND d.turn = turns.turn"
            f" AND d.host = turns.host AND policy IN ({marks(policies)})))"
        )
        values += [*map(denier_mark, policies), *policies]
    return " AND ".join(terms), values
