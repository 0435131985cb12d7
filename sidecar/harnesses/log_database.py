"""Reads a harness's history from an SQLite database as if each session were a log, with the path DATABASE/SESSION.

It is opened read-only. Each statement is fetched whole, so no lock is held while the rows are worked on.
"""

import errno
import os
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sidecar.harnesses.log_lines import Lines, LogError
from sidecar.harnesses.log_reader import Complain, LogReader, LogStatus, SessionLog

MAGIC = b"SQLite format 3\0"

Select = Callable[..., list[Any]]
"""Takes a statement and its parameters, and returns all rows. Text comes as bytes. Raises `LogError`."""


class Rows(Lines):
    """Lines that are made from rows. They have no marks, so a session that has changed is read from its start."""

    def __init__(self, lines: Iterator[bytes]) -> None:
        self.failed, self.too_long = False, ""
        self.number = self.end = 0
        self._lines = self._count(lines)

    def _count(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        try:
            for self.number, line in enumerate(lines, 1):
                yield line
        except LogError:
            self.failed = True
            raise


class DatabaseReader(LogReader, ABC):
    """Finds the sessions in the databases of a home's `folders`, or in one that is named."""

    sessions: str
    """Selects each session's id, a size that is 0 only for an empty one, and the milliseconds of its last change."""

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self._statuses: dict[Path, dict[str, LogStatus]] = {}

    @abstractmethod
    def lines_of(self, select: Select, session: str) -> Iterator[bytes]:
        """Yields the lines that `log` reads."""

    def find(self, path: Path, complain: Complain | None = None) -> Iterator[Path]:
        if not path.exists() and _is_database(path.parent):
            yield path
            return
        folders = [path / name for name in self.folders if (path / name).is_dir()] or [path]
        files = [path] if path.is_file() else [file for folder in folders for file in sorted(folder.glob("*.db"))]
        for database in filter(_is_database, files):
            self._statuses.pop(database, None)
            try:
                yield from (database / name for name, status in self._statuses_in(database).items() if status.size)
            except LogError as error:
                if complain:
                    complain(database, f"{error}. It was skipped.")

    def status(self, path: Path) -> LogStatus:
        try:
            return self._statuses_in(path.parent)[path.name]
        except (LogError, KeyError):
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT)) from None

    def edges(self, path: Path, size: int) -> bytes:
        return b""

    @contextmanager
    def open(self, path: Path) -> Iterator[SessionLog]:
        with connect(path.parent) as select:
            yield self.log(path, Rows(self.lines_of(select, path.name)))

    def _statuses_in(self, database: Path) -> dict[str, LogStatus]:
        if database not in self._statuses:
            with connect(database) as select:
                rows = select(self.sessions)
            self._statuses[database] = {os.fsdecode(name): LogStatus(size, ms * 1_000_000) for name, size, ms in rows}
        return self._statuses[database]


def _is_database(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except OSError:
        return True  # opening it will say what is wrong


@contextmanager
def connect(database: Path) -> Iterator[Select]:
    def select(statement: str, *parameters: object) -> list[Any]:
        try:
            return connection.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise LogError(f"cannot be read: {error}") from None

    try:
        connection = sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
    except sqlite3.Error as error:
        raise LogError(f"cannot be read: {error}") from None
    connection.text_factory = bytes
    with closing(connection):
        yield select
