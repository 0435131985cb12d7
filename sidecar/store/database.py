"""Defines the interface that SQLite and PostgreSQL both implement, and the base class of the store's tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol, TypeVar

from sidecar.errors import SidecarError

R = TypeVar("R")


PAGE_ROWS = 2000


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
        """Binds to a connection. `prefix` is for a table in which each daemon has rows of its own."""
        self._db, self._prefix = db, prefix


def marks(values: Collection[object]) -> str:
    """Returns `?, ?, ?`, with one placeholder for each value."""
    return ", ".join("?" * len(values))


class Daemons(NamedTuple):
    """The daemons that are connected for one prefix, each named by its process and machine."""

    prefix: str
    active: str | None
    standbys: list[str]

    def describe(self) -> str:
        return f"active: {self.active or 'none'}; standby: {', '.join(self.standbys) or 'none'}"


class Database(ABC):
    db: Db
    location: str
    """For a person to read. It holds no password."""
    prefix = ""
    """Whose state, running turns and alerts the tables show. A file serves one daemon, and its prefix is empty."""
    faults: tuple[type[Exception], ...]

    @abstractmethod
    def explain(self, error: BaseException) -> SidecarError:
        """Turns one of `faults` into an error that says what to do."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """Opens a transaction, with sole use of the tables that all prefixes share."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[object]:
        """Opens a read in which all rows are from one moment."""

    @abstractmethod
    def check(self) -> None:
        """Raises if the store is damaged."""

    @abstractmethod
    def tables(self) -> dict[str, list[str]]:
        """Returns the columns of each table of the store's format."""

    @abstractmethod
    def scan(self, table: str, columns: list[str]) -> Iterator[list[tuple[Any, ...]]]:
        """Yields all of a table, a page at a time. Call it in a transaction or a snapshot."""

    @abstractmethod
    def fill(self, table: str, columns: list[str], rows: list[tuple[Any, ...]]) -> None:
        """Adds many rows at once."""

    @abstractmethod
    def new_ids(self) -> Iterator[int]:
        """Returns rising ids that no decision has had. Call it again when they run out."""

    @abstractmethod
    def last_id(self) -> int:
        """Returns the highest id that a decision may have had."""

    @abstractmethod
    def continue_ids(self, last: int) -> None:
        """Moves the id counters past rows that were copied in, and the decisions' counter past `last` too."""

    @abstractmethod
    def outside_commits(self) -> int:
        """Returns a number that changes when another program has written what the shared facts depend on."""

    @abstractmethod
    async def read(self, query: Callable[["Database"], R]) -> R:
        """Runs a query in a thread, on another connection."""

    def daemons(self) -> list[Daemons]:
        """Returns the connected daemons of each prefix. An SQLite file does not know them."""
        return []

    async def run(self, work: Callable[[], R]) -> R:
        """Does short work at once, which on a file costs less than the hop to a thread."""
        try:
            return work()
        except self.faults as error:
            raise self.explain(error) from error

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except self.faults as error:
            raise self.explain(error) from error
