"""What the tables ask of a database connection."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Protocol


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Db(Protocol):
    """A connection whose statements mark their values with `?`."""

    def execute(self, statement: str, values: Sequence[Any] = ..., /) -> Rows: ...

    def executemany(self, statement: str, values: Iterable[Sequence[Any]], /) -> Rows: ...


class Table:
    """The statements on one table, as named methods."""

    def __init__(self, db: Db, prefix: str = "") -> None:
        """`prefix` is for a table in which each daemon of a database has rows of its own."""
        self._db, self._prefix = db, prefix


def marks(values: Collection[object]) -> str:
    """`?, ?, ?`: one for each value."""
    return ", ".join("?" * len(values))
