"""Opens the store, gives access to its tables and its cache of state, and commits changes.

A command uses the tables directly. The daemon reaches them only through the awaitable methods, which raise StoreError
and are the one place where waiting for a database may happen. The work that they are given may run on another thread.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from policies.record import TurnRecord
from sidecar.paths import Paths
from sidecar.settings.schema import Core, Retention
from sidecar.store import retention
from sidecar.store.address import address_for, location_of
from sidecar.store.advice import Advice
from sidecar.store.alerts import Alerts, PendingAlert
from sidecar.store.database import Daemons, Database
from sidecar.store.decisions import Decision, Decisions
from sidecar.store.errors import StoreError
from sidecar.store.file import File
from sidecar.store.history import History
from sidecar.store.running import Running
from sidecar.store.states import Row, StateCache, StateTable
from sidecar.store.turns import Turns
from sidecar.store.views import Views

if TYPE_CHECKING:
    from sidecar.store.postgres import Leased

R = TypeVar("R")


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
    replaced: list[TurnRecord] = field(default_factory=list)
    """The records that `records` replaced. The commit fills it."""
    running: dict[tuple[str, str], str | None] = field(default_factory=dict)
    """By host and session: the bridge on which a turn began, or None where it ended."""
    alerts: list[PendingAlert] = field(default_factory=list)


class Store:
    """An open store. Use it in a `with` block, which closes it and explains the database's errors."""

    def __init__(self, database: Database, lease: "Leased | None" = None) -> None:
        self.database, self.location = database, database.location
        self.lease = lease
        """A daemon's on PostgreSQL. The store has no tables until that is acquired and `attach` is called."""
        self.cache = StateCache()
        if not lease:
            self.attach()

    def attach(self) -> None:
        """Binds the tables to the database's present connection, and drops all that came from an earlier one."""
        db = self.db = self.database.db
        prefix = self.database.prefix
        self.turns, self.decisions, self.advice = Turns(db), Decisions(db), Advice(db)
        self.history, self.views = History(db), Views(db)
        self.state, self.running, self.alerts = StateTable(db, prefix), Running(db, prefix), Alerts(db, prefix)
        self.cache.discard()
        self._ids: Iterator[int] = iter(())

    @classmethod
    def open_for(cls, settings: Core, paths: Paths, *, write: bool = False) -> Self:
        """Opens the store that the settings name. Every command opens it this way."""
        if not settings.store.url:
            return cls(File.open(paths.store, write=write))
        address = address_for(settings, paths)
        from sidecar.store.postgres import Postgres

        server = Postgres(address)
        if server.connect(write=write):
            return cls(server)
        server.close()
        return cls(File.empty(server.location))

    @classmethod
    def open_to_serve(cls, settings: Core, paths: Paths) -> Self:
        """Opens the store for the daemon. A file is checked for damage; PostgreSQL is connected to later."""
        if not settings.store.url:
            return cls.open(paths.store, check=True)
        address = address_for(settings, paths)
        from sidecar.store.postgres import Leased

        lease = Leased(address)
        return cls(lease, lease)

    @staticmethod
    def location_for(settings: Core, paths: Paths) -> str:
        """Returns where that store is, for a person to read. It holds no password."""
        return location_of(settings.store.url) if settings.store.url else str(paths.store)

    @classmethod
    def open(cls, path: Path, *, check: bool = False) -> Self:
        """Opens a file for writing: creates it, or backs it up and upgrades it. `check` looks for damage first."""
        return cls(File.open(path, write=True, check=check))

    @classmethod
    def open_to_read(cls, path: Path) -> Self:
        """Opens a file of any format, whether or not the daemon runs. One that does not exist reads as empty."""
        return cls(File.open(path))

    @classmethod
    def open_scratch(cls, path: Path) -> Self:
        """Opens a store that is thrown away afterwards, and so never waits for the disk."""
        store = cls.open(path)
        store.db.execute("PRAGMA synchronous = OFF")
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if isinstance(error, self.database.faults):
            raise self.database.explain(error) from error

    def close(self) -> None:
        self.database.close()

    def transaction(self) -> AbstractContextManager[object]:
        return self.database.transaction()

    def check(self) -> None:
        self.database.check()

    def daemons(self) -> Daemons:
        """Returns the daemons of this prefix, on PostgreSQL."""
        prefix = self.database.prefix
        return next((found for found in self.database.daemons() if found.prefix == prefix), Daemons(prefix, None, []))

    def prune(self, keep: Retention, now: int) -> Iterator[int]:
        """Deletes expired rows, and yields after each step. Take each step in a transaction."""
        return retention.prune(self.db, keep, now, self.database.prefix)

    def wait_for_writers(self, ms: int) -> None:
        """Sets how long a commit waits for another program's, where that wait blocks the event loop."""
        if isinstance(self.database, File):
            self.db.execute(f"PRAGMA busy_timeout = {ms}")

    async def confirm(self) -> None:
        """Checks the lease before an answer that follows no commit. It never returns if the lease is lost."""
        if self.lease:
            await self.lease.confirm()

    async def run(self, work: Callable[[], R]) -> R:
        """Does short work on this connection."""
        return await self.database.run(work)

    async def read(self, query: Callable[["Store"], R]) -> R:
        """Runs a query in a thread with a connection of its own, so that a long one holds up no decision."""
        return await self.database.read(lambda database: query(Store(database)))

    async def load(self) -> None:
        """Fills the rows that the cache was asked for and did not hold."""
        if self.cache.unloaded:
            unloaded = self.cache.unloaded.copy()
            try:
                await self.database.run(lambda: self.state.fill(unloaded))
            except BaseException:
                self.cache.discard()
                raise
            del self.cache.unloaded[: len(unloaded)]

    async def row(self, key: str) -> Row:
        row = self.cache.row(key)
        await self.load()
        return row

    async def allot_ids(self, decisions: list[Decision]) -> None:
        """Gives decisions their ids, so that a reply can be made and stored in the same commit as they are."""
        for decision in decisions:
            decision.id = decision.id or next(self._ids, 0)
            if not decision.id:
                self._ids = await self.run(self.database.new_ids)
                decision.id = next(self._ids)

    async def commit(self, changes: Changes) -> None:
        shared = bool(changes.decisions or changes.settled or changes.records)
        await self.write(lambda: self._save(changes), shared=shared)

    async def write(self, work: Callable[[], R], *, shared: bool = True) -> R:
        """Commits `work` together with the rows of state that have changed. If that fails, the cache forgets them.

        Without `shared`, the work promises to leave alone the tables that all prefixes share.
        """
        changed, dropped = list(self.cache.changed), list(self.cache.dropped)

        def in_transaction() -> R:
            with self.lease.transaction(shared=shared) if self.lease else self.database.transaction():
                result = work()
                self.state.save(changed)
                if dropped:
                    self.state.delete(dropped)
            return result

        try:
            result = await self.database.run(in_transaction)
        except BaseException:
            self.cache.discard()
            raise
        self.cache.committed()
        return result

    def _save(self, changes: Changes) -> None:
        if changes.decisions:
            self.decisions.save(changes.decisions)
        for alert in changes.alerts:
            self.alerts.add(alert)
        for settled in changes.settled:
            self.decisions.settle(settled.host, settled.decisions, settled.status)
        if changes.records:
            changes.replaced = self.turns.save_all(changes.records)
        for (host, session), bridge in changes.running.items():
            self.running.begin(host, session, bridge) if bridge else self.running.end(host, session)


def describe_daemons(settings: Core, paths: Paths) -> str:
    """Describes the daemons of the settings' prefix. Returns an empty text on SQLite."""
    if not settings.store.url:
        return ""
    try:
        with Store.open_for(settings, paths) as store:
            return store.daemons().describe()
    except StoreError as error:
        return f"unknown, since {error.cause}"
