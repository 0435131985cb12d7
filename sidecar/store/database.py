"""What a store asks of the database that holds it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeVar

from sidecar.errors import SidecarError
from sidecar.store.sql import Db

R = TypeVar("R")


PAGE_ROWS = 2000


class Daemons(NamedTuple):
    """Those that are connected for one prefix, each by its process and machine."""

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
        """One of `faults`, with what to do about it."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """It has the tables that all prefixes share to itself."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[object]:
        """All that is read within it is from one moment."""

    @abstractmethod
    def check(self) -> None:
        """Raises if the store is damaged."""

    @abstractmethod
    def tables(self) -> dict[str, list[str]]:
        """The columns of each table of the store's format."""

    @abstractmethod
    def scan(self, table: str, columns: list[str]) -> Iterator[list[tuple[Any, ...]]]:
        """All of a table, a page at a time. Call it in a transaction or a snapshot."""

    @abstractmethod
    def fill(self, table: str, columns: list[str], rows: list[tuple[Any, ...]]) -> None:
        """Adds many rows at once."""

    @abstractmethod
    def new_ids(self) -> Iterator[int]:
        """Rising ids that no decision has had. Call it again when they run out."""

    @abstractmethod
    def last_id(self) -> int:
        """The highest id that a decision may have had."""

    @abstractmethod
    def continue_ids(self, last: int) -> None:
        """After rows were copied in: new ones get later ids, and decisions later ones than `last` too."""

    @abstractmethod
    def outside_commits(self) -> int:
        """A number that changes when another program has written what the shared facts depend on."""

    @abstractmethod
    async def read(self, query: Callable[["Database"], R]) -> R:
        """Runs a query in a thread, on another connection."""

    def daemons(self) -> list[Daemons]:
        """For each prefix. A file does not know who uses it."""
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
