"""Reads turns and decisions for the reports, chosen by the filters that the reports share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any, Literal

from policies.record import TurnRecord
from sidecar.store import decisions
from sidecar.store.database import Table, marks
from sidecar.store.decisions import Decision, decision_from
from sidecar.store.long_names import indexed
from sidecar.store.sums import Places, Summed, Sums, count_of
from sidecar.store.totals import Count
from sidecar.store.turns import Position, decode_turn, listed

PAGE = 2000
"""Rows in one read. A read that stays open, behind a pager say, would keep the daemon's write-ahead log growing."""
FIRST = (-(2**62), 0)

Listed = Literal["turns", "decisions"]


@dataclass(frozen=True)
class Selection:
    """The filters of a report. One that is empty or None leaves nothing out."""

    since: int | None = None
    until: int | None = None
    """Not itself included."""
    sessions: tuple[str, ...] = ()
    """The one that was asked for, then its subagents."""
    projects: tuple[str, ...] = ()
    """The spellings of one project, and the folders in it under which records were made."""
    policies: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()
    host: str | None = None
    harness: str | None = None
    model: str | None = None

    @property
    def is_summed(self) -> bool:
        """Returns whether the stored sums can answer this selection."""
        return self == Selection(self.since, self.until, projects=self.projects, host=self.host, harness=self.harness)


class History(Table):
    def skip_to_latest(self, table: Listed, selection: Selection, limit: int) -> Position:
        """Returns the last row to skip so that `limit` are left. `FIRST` if that is all of them."""
        where, values = _where(table, selection)
        statement = f"SELECT at, id FROM {table} WHERE {where} ORDER BY at DESC, id DESC LIMIT 1 OFFSET ?"
        at, number = self._db.execute(statement, (*values, limit)).fetchone() or FIRST
        return at, number

    def turns(self, selection: Selection, after: Position = FIRST) -> Iterator[TurnRecord]:
        """Yields the selected turns, oldest first."""
        while page := self.page_of_turns(selection, after):
            yield from (turn for _, turn in page)
            after = page[-1][0]

    def page_of_turns(self, selection: Selection, after: Position) -> list[tuple[Position, TurnRecord]]:
        """Returns the next page of turns, oldest first. It is empty after the last."""
        rows = self._page("turns", "record", selection, after)
        return [((at, number), decode_turn(record)) for at, number, record in rows]

    def page_of_decisions(self, selection: Selection, after: Position) -> list[tuple[Position, Decision]]:
        rows = self._page("decisions", decisions.COLUMNS, selection, after)
        return [((at, number), decision_from(row)) for at, number, *row in rows]

    def count_decisions(self, selection: Selection) -> list[Count]:
        where, values = _where("decisions", selection)
        statement = f"SELECT policy, command, status, count(*) FROM decisions WHERE {where} GROUP BY 1, 2, 3"
        return [count for row in self._db.execute(statement, values) if (count := count_of(*row))]

    def summed(self, since: int, until: int, selection: Selection, zone: tzinfo) -> Summed:
        """Returns the stored sums for the selection's host, projects and harness."""
        hosts, harnesses = (() if name is None else (name,) for name in (selection.host, selection.harness))
        projects = tuple(map(indexed, selection.projects))
        return Sums(self._db).read(since, until, Places(hosts, projects, harnesses), zone)

    def projects(self, host: str | None) -> list[str]:
        return Sums(self._db).projects(host)

    def gaps(self, selection: Selection) -> tuple[int, int]:
        """Returns how many turns had a gap, and how many calls ran unchecked in them."""
        where, values = _where("turns", selection)
        statement = f"SELECT count(*), sum(unchecked) FROM turns WHERE {where} AND gap + unchecked > 0"
        turns, calls = self._db.execute(statement, values).fetchone()
        return turns, int(calls or 0)

    def latest_time(self, table: Listed, host: str | None = None) -> int | None:
        where, values = _where(table, Selection(host=host))
        row = self._db.execute(f"SELECT at FROM {table} WHERE {where} ORDER BY at DESC LIMIT 1", values).fetchone()
        return int(row[0]) if row else None

    def sessions_starting(self, start: str, limit: int, host: str | None = None) -> set[str]:
        """Returns the session ids that begin with `start`, up to `limit` from each table."""
        where = "session BETWEEN ? AND ?" + (" AND +host = ?" if host else "")
        values = (start, start + "\U0010ffff", *([host] if host else []), limit)
        return {
            session
            for table in ("turns", "decisions")
            for (session,) in self._db.execute(
                f"SELECT DISTINCT session FROM {table} WHERE {where} ORDER BY session LIMIT ?", values
            )
        }

    def _page(self, table: Listed, columns: str, selection: Selection, after: Position) -> list[Any]:
        # With two lower bounds on the time, SQLite may start every page at the first.
        if selection.since is not None:
            after = max(after, (selection.since, 0))
        where, values = _where(table, replace(selection, since=None))
        statement = f"SELECT at, id, {columns} FROM {table} WHERE {where} AND (at, id) > (?, ?) ORDER BY at, id LIMIT ?"
        return self._db.execute(statement, (*values, *after, PAGE)).fetchall()


def _where(table: Listed, selection: Selection) -> tuple[str, list[object]]:
    terms, values = ["1 = 1"], list[object]()
    host = "+host = ?" if selection.sessions or selection.projects else "host = ?"
    compared = {"at >= ?": selection.since, "at < ?": selection.until, host: selection.host}
    for term, value in (compared | {"harness = ?": selection.harness}).items():
        if value is not None:
            terms.append(term)
            values.append(value)
    projects = tuple(map(indexed, selection.projects)) if table == "turns" else selection.projects
    among: dict[str, tuple[object, ...]] = {"session": selection.sessions, "project": projects}
    if table == "decisions":
        among |= {"policy": selection.policies, "command": selection.commands, "id": selection.ids}
    for column, allowed in among.items():
        if allowed:
            terms.append(f"{column} IN ({marks(allowed)})")
            values += allowed
    if selection.model is not None:
        used = "replace(models, ?, '') != models"
        of_its_turn = "t.session = decisions.session AND t.turn = decisions.turn AND t.host = decisions.host"
        terms.append(used if table == "turns" else f"EXISTS (SELECT 1 FROM turns AS t WHERE {of_its_turn} AND {used})")
        values.append(listed(selection.model))
    if table == "turns" and (policies := selection.policies):
        # Imported denials, and the bridge's own, are in the record alone.
        denied = "replace(denied_by, ?, '') != denied_by OR " * len(policies)
        terms.append(
            f"({denied}EXISTS (SELECT 1 FROM decisions AS d WHERE d.session = turns.session AND d.turn = turns.turn"
            f" AND d.host = turns.host AND policy IN ({marks(policies)})))"
        )
        values += [*map(listed, policies), *policies]
    return " AND ".join(terms), values
