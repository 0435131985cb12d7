"""Implements the store's `Database` on an SQLite file."""

import asyncio
import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import Any, Self

from sidecar.errors import SidecarError
from sidecar.store import sqlite
from sidecar.store.database import PAGE_ROWS, Database, R, marks

CHECKPOINT_ROWS = 1000
SIDE_FILES = ("-wal", "-shm")


class File(Database):
    db: sqlite.Connection
    faults = sqlite.FAULTS

    def __init__(self, db: sqlite.Connection, path: Path) -> None:
        self.db, self.path, self.location = db, path, str(path)
        self._opened: dict[str, tuple[int, int]] = {}
        self._checkpointed = 0

    @classmethod
    def open(cls, path: Path, *, write: bool = False, check: bool = False) -> Self:
        with sqlite.explained(path):
            file = cls(sqlite.open_to_write(path, check=check) if write else sqlite.open_to_read(path), path)
        if write:
            file._opened = file._identities()
        return file

    @classmethod
    def empty(cls, location: str) -> Self:
        """Returns an empty database, which stands for a store that does not exist yet."""
        file = cls(sqlite.open_empty(), Path())
        file.location = location
        return file

    def explain(self, error: BaseException) -> SidecarError:
        return sqlite.explain(self.path, error)

    def close(self) -> None:
        self.db.close()

    def transaction(self) -> AbstractContextManager[object]:
        return sqlite.transaction(self.db)

    def snapshot(self) -> AbstractContextManager[object]:
        self.db.execute("BEGIN")
        return self.db

    def check(self) -> None:
        sqlite.check_pages(self.db)

    def tables(self) -> dict[str, list[str]]:
        names = self.db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        columns = "SELECT name FROM pragma_table_info(?) ORDER BY cid"
        return {name: [column for (column,) in self.db.execute(columns, (name,))] for (name,) in names.fetchall()}

    def scan(self, table: str, columns: list[str]) -> Iterator[list[tuple[Any, ...]]]:
        rows = self.db.execute(f"SELECT {', '.join(columns)} FROM {table}")
        return iter(lambda: rows.fetchmany(PAGE_ROWS), [])

    def fill(self, table: str, columns: list[str], rows: list[tuple[Any, ...]]) -> None:
        self.db.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(columns)})", rows)

    def new_ids(self) -> Iterator[int]:
        return itertools.count(self.last_id() + 1)

    def last_id(self) -> int:
        last = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'decisions'"
        return int(self.db.execute(last).fetchone()[0])

    def continue_ids(self, last: int) -> None:
        last = max(last, self.last_id())
        self.db.execute("DELETE FROM sqlite_sequence WHERE name = 'decisions'")
        self.db.execute("INSERT INTO sqlite_sequence (name, seq) VALUES ('decisions', ?)", (last,))

    def outside_commits(self) -> int:
        return int(self.db.execute("PRAGMA data_version").fetchone()[0])

    async def read(self, query: Callable[[Database], R]) -> R:
        def run() -> R:
            with closing(File.open(self.path)) as reader, reader.explained():
                return query(reader)

        return await asyncio.to_thread(run)

    async def checkpoint(self) -> None:
        """Keeps the write-ahead log short, so that no commit has to. It must not be applied to another file."""
        if self.db.total_changes - self._checkpointed >= CHECKPOINT_ROWS and not self.displaced():
            self._checkpointed = self.db.total_changes
            await asyncio.to_thread(sqlite.checkpoint, self.path)

    def displaced(self) -> bool:
        """Returns whether the open files were deleted or replaced. Commits then reach no other program."""
        return bool(self._opened) and self._identities() != self._opened

    def put_back(self, aside: Path) -> bool:
        """Writes the store to its path again, from the files that are open.

        True if another store lay there, which is then at `aside`.
        """
        whole = Path(f"{self._target}.put-back")
        whole.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.explained():
            sqlite.back_up(self.db, whole)
        found = self._identities()
        replaced = "" in found and found[""] != self._opened[""]
        for suffix, identity in found.items():
            file = Path(f"{self._target}{suffix}")
            file.replace(f"{aside}{suffix}") if replaced and identity != self._opened.get(suffix) else file.unlink()
        self.db.close()
        whole.replace(self._target)
        with self.explained():
            self.db = sqlite.open_to_write(self.path)
        self._opened, self._checkpointed = self._identities(), 0
        return replaced

    @property
    def _target(self) -> Path:
        """Returns the path with links resolved, since SQLite keeps its side files beside a link's target."""
        return self.path.resolve()

    def _identities(self) -> dict[str, tuple[int, int]]:
        found = {}
        for suffix in ("", *SIDE_FILES):
            with suppress(FileNotFoundError, NotADirectoryError):
                stat = Path(f"{self._target}{suffix}").stat()
                found[suffix] = stat.st_dev, stat.st_ino
        return found
