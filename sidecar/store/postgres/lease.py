"""Gives a daemon its PostgreSQL store, off the event loop, for as long as it holds the lease that makes it active.

The lease is an advisory lock of the connection that commits, so they end together. That connection is never mended:
the daemon steps down, and takes the lease anew with nothing in memory. A commit whose outcome it did not learn is then
either in the store, with its frame's number and reply, or not at all.
"""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Thread
from time import monotonic
from typing import Any, NoReturn

from sidecar.errors import SidecarError
from sidecar.store.address import Address
from sidecar.store.database import Database, R
from sidecar.store.errors import StoreError
from sidecar.store.postgres import layout
from sidecar.store.postgres.connection import Connection
from sidecar.store.postgres.server import LEASE_S, LOCK_SHARED_TABLES, LOCKS, Postgres
from sidecar.store.prefixes import Prefixes

HEARTBEAT_S = 1.0
TRUST_S = 20
"""After waiting so long for the server, the daemon takes its lease for lost, before the server does."""
LOCK_WAIT_S = 2
HEAD_START_S = 1.0
"""What a daemon that gives way leaves to the standbys, before it tries for the lease again."""
TAKEN_OVER = "another daemon has taken over"
SILENT = f"the database has not answered for {TRUST_S} seconds"


class Worker:
    """Runs work on a thread that does not delay exit. Work that has begun goes on if its caller is cancelled."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any] | None] | None] = SimpleQueue()
        Thread(target=self._serve, name="store", daemon=True).start()

    def do(self, work: Callable[[], R]) -> asyncio.Future[R]:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._queue.put((work, future))
        return future

    def end_with(self, work: Callable[[], None]) -> None:
        self._queue.put((work, None))
        self._queue.put(None)

    def _serve(self) -> None:
        for work, future in iter(self._queue.get, None):
            if future is None:
                work()
            elif not future.cancelled():
                result = error = None
                try:
                    result = work()
                except Exception as raised:
                    error = raised
                with suppress(RuntimeError):  # the loop has closed
                    future.get_loop().call_soon_threadsafe(_settle, future, result, error)


def _settle(future: asyncio.Future[R], result: R, error: Exception | None) -> None:
    if not future.done():
        future.set_exception(error) if error else future.set_result(result)


def this_daemon() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


class _Reader(Postgres):
    """A connection for long queries, with its thread."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self.worker, self._connected = Worker(), False

    def answer(self, query: Callable[[Database], R]) -> R:
        if not self._connected:
            self.connect()
            self._connected = True
        with self.explained():
            return query(self)

    def close(self) -> None:
        if self._connected:
            self.db.abort()
        self.worker.end_with(lambda: self.db.close() if self._connected else None)


class Leased(Postgres):
    """A database that is used under a lease. It has no connection until `acquire` is called."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._worker = Worker()
        self._connection: Connection | None = None
        self._id = self._fence = 0
        self._not_before = 0.0
        self._idle_readers: list[_Reader] = []
        self._lost, self._cause = asyncio.Event(), ""

    async def acquire(self) -> bool:
        """Tries once to take the lease; False if another daemon has it. Raises StoreError if the database is away."""
        await asyncio.sleep(self._not_before - monotonic())
        try:
            if self._connection is None:
                await self._worker.do(self._join)
            async with asyncio.timeout(TRUST_S):
                self._fence = await self._worker.do(self._try_lock)
        except BaseException as error:
            self.release()
            if isinstance(error, TimeoutError):
                raise StoreError(self.location, SILENT) from None
            raise
        if self._fence:
            self._lost.clear()
        return bool(self._fence)

    async def hold(self) -> str:
        """Keeps the lease alive, and returns the cause once it is lost."""
        heartbeat = asyncio.create_task(self._beat())
        try:
            await self._lost.wait()
        finally:
            heartbeat.cancel()
        return self._cause

    async def give_way(self, cause: str) -> None:
        """Steps down if a standby is there to take over. Returns only if none is."""
        if any(found.standbys for found in await self.run(self.daemons) if found.prefix == self.prefix):
            self._not_before = monotonic() + HEAD_START_S
            await self._step_down(cause)

    def release(self) -> None:
        connection, self._connection, self._fence = self._connection, None, 0
        if connection:
            connection.abort()
        while self._idle_readers:
            self._idle_readers.pop().close()

    def close(self) -> None:
        self.release()
        self._worker.end_with(self._close_connection)

    async def confirm(self) -> None:
        """Returns only if the lease is still this daemon's."""
        statement = "SELECT 1 FROM prefixes WHERE id = ? AND fence = ?"
        if not await self.run(lambda: self.db.execute(statement, (self._id, self._fence)).fetchone()):
            await self._step_down(TAKEN_OVER)

    async def run(self, work: Callable[[], R]) -> R:
        """Runs work on the store's thread. Once the lease is lost it never returns, so its caller answers nobody."""
        if not self._fence:
            await self._step_down(self._cause)
        began = monotonic()
        try:
            result = await self._worker.do(work)
        except self.faults as error:
            explained = self.explain(error)
            if getattr(error, "sqlstate", "") == layout.FENCED:
                await self._step_down(TAKEN_OVER)
            if self.db.raw.closed:
                await self._step_down(getattr(explained, "cause", str(explained)))
            raise explained from error
        if monotonic() - began > TRUST_S:  # this process was frozen
            await self._step_down(SILENT)
        return result

    async def read(self, query: Callable[[Database], R]) -> R:
        reader = self._idle_readers.pop() if self._idle_readers else _Reader(self.address)
        try:
            result = await reader.worker.do(lambda: reader.answer(query))
        except BaseException:
            reader.close()
            raise
        self._idle_readers.append(reader)
        return result

    @contextmanager
    def transaction(self, *, shared: bool = True) -> Iterator[None]:
        """Opens a fenced transaction. Without `shared` it may write only this prefix's rows, and waits for nobody."""
        with self.db.transaction():
            if shared:
                self.db.send_later(LOCK_SHARED_TABLES)
            self.db.send_later("SELECT check_fence(?, ?)", (self._id, self._fence))
            yield

    def _join(self) -> None:
        self._close_connection()
        with self.explained():
            db = self.db = self._connection = Connection(self.address, this_daemon(), write=True)
            self._prepare_to_write()
            db.execute(f"SET idle_session_timeout = '{LEASE_S}s'")
            db.execute(f"SET tcp_user_timeout = '{LEASE_S}s'")
            db.execute(f"SET lock_timeout = '{LOCK_WAIT_S}s'")
            with db.transaction():
                db.send_later(LOCK_SHARED_TABLES)
                Prefixes(db).add(self.prefix)
            [self._id] = db.execute("SELECT id FROM prefixes WHERE name = ?", (self.prefix,)).fetchone()
            db.execute(f"SELECT pg_advisory_lock_shared({LOCKS}, ?)", (2 * self._id + 1,))

    def _try_lock(self) -> int:
        """Returns the new fencing number, or 0. It does not queue, or a frozen standby could be given the lock."""
        with self.explained():
            if not self.db.execute(f"SELECT pg_try_advisory_lock({LOCKS}, ?)", (2 * self._id,)).fetchone()[0]:
                return 0
            if layout.format_of(self.db, self.location) == 0:  # which raises if a newer daemon has upgraded it
                raise SidecarError(f"{self.location}: the store's tables are gone")
            self.db.execute(f"SELECT pg_advisory_unlock_shared({LOCKS}, ?)", (2 * self._id + 1,))
            statement = "UPDATE prefixes SET fence = fence + 1 WHERE id = ? RETURNING fence"
            return int(self.db.execute(statement, (self._id,)).fetchone()[0])

    def _close_connection(self) -> None:
        if hasattr(self, "db"):
            self.db.close()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            try:
                async with asyncio.timeout(TRUST_S):
                    await self.confirm()
            except TimeoutError:
                await self._step_down(SILENT)
            except SidecarError as error:
                await self._step_down(getattr(error, "cause", str(error)))

    async def _step_down(self, cause: str) -> NoReturn:
        """Gives up the lease, and waits to be cancelled by whoever called `hold`."""
        if not self._lost.is_set():
            self._cause = cause
            self._lost.set()
            self.release()
        while True:
            await asyncio.Event().wait()
