"""Copies a whole store into an empty one, in one transaction, and checks the copy before it commits."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from sidecar.errors import SidecarError
from sidecar.store.database import Database
from sidecar.store.prefixes import Prefixes, key_mark

Page = list[tuple[Any, ...]]


class NotEmptyError(SidecarError):
    """The target has rows already."""


class Progress(Protocol):
    def begin(self, work: str, total: int) -> None: ...

    def advance(self, steps: int) -> None: ...


class Copied(NamedTuple):
    rows: dict[str, int]
    """By table."""
    tokens: int
    cost: int
    """In nano-dollars."""


def copy(source: Database, target: Database, progress: Progress) -> Copied:
    """Copies every table. The source's own prefix becomes the target's; those of other daemons keep their names."""
    with source.explained(), source.snapshot(), target.explained(), target.transaction():
        tables = {table: columns for table, columns in target.tables().items() if table != "prefixes"}
        if used := [table for table in tables if target.db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone()]:
            raise NotEmptyError(f"{target.location}: it is not empty (it has {', '.join(used)}); nothing was copied")
        others = Prefixes(source.db, source.prefix).others()
        if target.prefix in others:
            raise SidecarError(
                f"{source.location}: it holds another daemon's state under the prefix {target.prefix}; "
                "set [broker] prefix to the one that this store served"
            )
        for prefix in others:
            Prefixes(target.db).add(prefix)
        with source.explained():
            expected = _totals(source, tables)
        progress.begin("Copying", sum(expected.rows.values()))
        digests = dict.fromkeys(tables, 0)
        for table, columns in tables.items():
            moved = _mover(table, columns, source.prefix, target.prefix)
            for page in _pages(source, table, columns):
                target.fill(table, columns, rows := list(map(moved, page)))
                digests[table] += sum(map(hash, rows))
                progress.advance(len(rows))
        progress.begin("Checking", sum(expected.rows.values()))
        for table, columns in tables.items():
            for page in target.scan(table, columns):
                digests[table] -= sum(map(hash, page))
                progress.advance(len(page))
        if (differing := [table for table, rest in digests.items() if rest]) or _totals(target, tables) != expected:
            raise SidecarError(f"the copy differs in {', '.join(differing) or 'its totals'}, and was undone")
        with source.explained():
            last = source.last_id()
        target.continue_ids(last)
    return expected


def _pages(source: Database, table: str, columns: list[str]) -> Iterator[Page]:
    with source.explained():
        yield from source.scan(table, columns)


def _totals(database: Database, tables: dict[str, list[str]]) -> Copied:
    rows = {table: int(database.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]) for table in tables}
    tokens, cost = database.db.execute("SELECT sum(tokens), sum(known_cost) FROM turns").fetchone()
    return Copied(rows, int(tokens or 0), int(cost or 0))


def _mover(table: str, columns: list[str], old: str, new: str) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    """Returns a function that moves a row from the old prefix to the new one."""
    column = "key" if table == "state" else "prefix"
    if column not in columns:
        return tuple
    at = columns.index(column)

    def moved(row: tuple[Any, ...]) -> tuple[Any, ...]:
        value = row[at]
        if column == "prefix":
            value = new if value == old else value
        elif value.startswith(key_mark(old)) and not (key := value.removeprefix(key_mark(old))).startswith("@"):
            value = key_mark(new) + key
        return *row[:at], value, *row[at + 1 :]

    return moved
