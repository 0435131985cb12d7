"""The store: its tables, the cache of state, and the commit.

A command uses the tables directly. The daemon reaches them only through the awaitable methods, which raise StoreError
and are the one place where waiting for a database may happen.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from policies.record import TurnRecord
from sidecar.paths import Paths
from sidecar.settings.schema import Core, Retention
from sidecar.store import retention, sqlite
from sidecar.store.advice import Advice
from sidecar.store.alerts import Alerts, PendingAlert
from sidecar.store.decisions import Decision, Decisions
from sidecar.store.history import History
from sidecar.store.running import Running
from sidecar.store.states import Row, StateCache, StateTable
from sidecar.store.turns import Turns
from sidecar.store.views import Views

R = TypeVar("R")

CHECKPOINT_ROWS = 1000


class Settled(NamedTuple):
    """What a bridge did with some decisions."""

    host: str
    session: str
    turn: int
    decisions: list[int]
    status: str


@dataclass(slots=True)
class Changes:
    """What one commit stores, beside the rows of state that changed."""

    decisions: list[Decision] = field(default_factory=list)
    settled: list[Settled] = field(default_factory=list)
    records: list[tuple[str, TurnRecord]] = field(default_factory=list)
    """Each with its host."""
    running: dict[tuple[str, str], str | None] = field(default_factory=dict)
    """By host and session: the bridge on which a turn began, or None where it ended."""
    alerts: list[PendingAlert] = field(default_factory=list)


class Store:
    """Use it in a `with` block, which closes it and explains the database's errors."""

    def __init__(self, db: sqlite.Connection, path: Path) -> None:
        self.db, self.path, self.location = db, path, str(path)
        self.turns, self.decisions, self.advice = Turns(db), Decisions(db), Advice(db)
        self.history, self.running, self.state = History(db), Running(db), StateTable(db)
        self.alerts, self.views = Alerts(db), Views(db)
        self.cache = StateCache()
        self._next_id = self._checkpointed = 0

    @classmethod
    def open_for(cls, settings: Core, paths: Paths, *, write: bool = False) -> Self:
        """The store that the settings name. Every command opens it so."""
        return cls.open(paths.store) if write else cls.open_to_read(paths.store)

    @staticmethod
    def location_for(settings: Core, paths: Paths) -> str:
        """Where that store is, for a person to read. It holds no password."""
        return str(paths.store)

    @classmethod
    def open(cls, path: Path, *, check: bool = False) -> Self:
        """For writing. Creates the store, or backs it up and upgrades it. `check` looks for damage first."""
        with sqlite.explained(path):
            return cls(sqlite.open_to_write(path, check=check), path)

    @classmethod
    def open_to_read(cls, path: Path) -> Self:
        """Whether or not the daemon runs, and whatever format it has. One that does not exist reads as empty."""
        with sqlite.explained(path):
            return cls(sqlite.open_to_read(path), path)

    @classmethod
    def open_scratch(cls, path: Path) -> Self:
        """One that is thrown away afterwards, and so never waits for the disk."""
        store = cls.open(path)
        store.db.execute("PRAGMA synchronous = OFF")
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if isinstance(error, sqlite.FAULTS):
            raise sqlite.explain(self.path, error) from error

    def close(self) -> None:
        self.db.close()

    def transaction(self) -> AbstractContextManager[object]:
        return sqlite.transaction(self.db)

    def check(self) -> None:
        """Reads every page, and raises if one is damaged."""
        sqlite.check_pages(self.db)

    def prune(self, keep: Retention, now: int) -> Iterator[int]:
        return retention.prune(self.db, keep, now)

    def wait_for_writers(self, ms: int) -> None:
        """Sets how long a commit waits for another program's."""
        self.db.execute(f"PRAGMA busy_timeout = {ms}")

    def outside_commits(self) -> int:
        """A number that changes when another program commits."""
        return int(self.db.execute("PRAGMA data_version").fetchone()[0])

    async def run(self, work: Callable[[], R]) -> R:
        """Does short work on this connection. SQLite's costs less than the hop to a thread, so it is done at once."""
        try:
            return work()
        except sqlite.FAULTS as error:
            raise sqlite.explain(self.path, error) from error

    async def read(self, query: Callable[["Store"], R]) -> R:
        """Runs a query in a thread with a connection of its own, so that a long one holds up no decision."""

        def run() -> R:
            with Store.open_to_read(self.path) as reader:
                return query(reader)

        return await asyncio.to_thread(run)

    async def load(self) -> None:
        """Fills the rows that the cache was asked for and did not hold."""
        if unloaded := self.cache.unloaded:
            try:
                await self.run(lambda: self.state.fill(unloaded))
            except BaseException:
                self.cache.discard()
                raise
            unloaded.clear()

    async def row(self, key: str) -> Row:
        row = self.cache.row(key)
        await self.load()
        return row

    async def allot_ids(self, decisions: list[Decision]) -> None:
        """Gives decisions their ids, so that a reply can be made and stored in the same commit as they are."""
        if decisions and not self._next_id:
            last = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'decisions'"
            self._next_id = await self.run(lambda: self.db.execute(last).fetchone()[0] + 1)
        for decision in decisions:
            if not decision.id:
                decision.id, self._next_id = self._next_id, self._next_id + 1

    async def commit(self, changes: Changes) -> None:
        await self.write(lambda: self._save(changes))

    async def write(self, work: Callable[[], R]) -> R:
        """Commits `work` together with the rows of state that changed. If that fails, the cache forgets them."""

        def in_transaction() -> R:
            with self.transaction():
                result = work()
                self.state.save(self.cache.changed)
            return result

        try:
            result = await self.run(in_transaction)
        except BaseException:
            self.cache.discard()
            raise
        self.cache.committed()
        return result

    async def checkpoint(self) -> None:
        """Keeps the write-ahead log short, so that no commit has to."""
        if self.db.total_changes - self._checkpointed >= CHECKPOINT_ROWS:
            self._checkpointed = self.db.total_changes
            await asyncio.to_thread(sqlite.checkpoint, self.path)

    def _save(self, changes: Changes) -> None:
        if changes.decisions:
            self.decisions.save(changes.decisions)
        for alert in changes.alerts:
            self.alerts.add(alert)
        for settled in changes.settled:
            self.decisions.settle(settled.host, settled.decisions, settled.status)
        for host, record in changes.records:
            self.turns.save(host, record)
        for (host, session), bridge in changes.running.items():
            self.running.begin(host, session, bridge) if bridge else self.running.end(host, session)
