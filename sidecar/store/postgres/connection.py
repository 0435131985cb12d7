"""Runs the store's SQL on PostgreSQL, sending all the writes of a transaction in one message.

One message is one round trip. It also leaves the server no moment at which it waits for the rest of a transaction
with none of its timeouts running, as it would in the middle of a pipeline.
"""

import os
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import error_from_result
from psycopg.pq import Escaping, ExecStatus, TransactionStatus

from sidecar.errors import SidecarError
from sidecar.store.address import Address
from sidecar.store.postgres.dialect import pieces, restored, stored

DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
"""The URL's own options replace these."""
WRITES = ("INSERT", "UPDATE", "DELETE")
TYPES: dict[type, bytes] = {int: b"bigint", bool: b"bigint", float: b"float8", str: b"text", bytes: b"bytea"}
PREPARED = 256


class _SumLoader(Loader):
    """Loads a `numeric` as SQLite would give it: a sum as an integer, and an average as a float."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return float(text) if b"." in text else int(text)


class Result:
    """A statement's result. Reading it sends the waiting statements, so read it before the transaction ends."""

    __slots__ = ("_connection", "count", "rows", "statements")

    def __init__(self, connection: "Connection", statements: list[bytes]) -> None:
        self._connection, self.statements, self.count = connection, statements, 0
        self.rows: Iterator[Any] = iter(())

    @property
    def rowcount(self) -> int:
        self._connection.flush()
        return self.count

    def __iter__(self) -> Iterator[Any]:
        self._connection.flush()
        return self.rows

    def fetchone(self) -> Any:
        return next(iter(self), None)

    def fetchall(self) -> list[Any]:
        return list(self)


class Connection:
    """A connection to the server. One thread at a time may use it, but any may call `abort`."""

    def __init__(self, address: Address, name: str, *, write: bool) -> None:
        try:
            given = conninfo_to_dict(address.url)
        except psycopg.ProgrammingError:  # its text quotes the URL
            raise SidecarError(f"[store] url: {address.location} or its options are not a PostgreSQL URL") from None
        options: dict[str, Any] = DEFAULTS | {"target_session_attrs": "read-write" if write else "any"} | given
        options |= {"password": address.password, "application_name": name, "client_encoding": "utf8"}
        self.raw = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        self.raw.adapters.register_loader("numeric", _SumLoader)
        self._socket = socket.socket(fileno=os.dup(self.raw.fileno()))
        self._cursor, self._quote = self.raw.cursor(), Escaping(self.raw.pgconn).escape_literal
        self._prepared: dict[tuple[object, ...], bytes] = {}
        self._waiting: list[Result] = []
        self._in_transaction = self._begun = False

    def execute(self, statement: str, values: Sequence[Any] = (), /) -> Result:
        return self.executemany(statement, (values,))

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Result:
        """Runs a statement for each row. In a transaction, a write waits for the next read or the commit."""
        waits = self._in_transaction and statement.startswith(WRITES)
        spell = self._call if waits else self._inline
        self._waiting.append(result := Result(self, [spell(statement, values) for values in rows]))
        if not waits:
            self.flush()
        return result

    def send_later(self, statement: str, values: Sequence[Any] = ()) -> None:
        """Queues a statement of a transaction whose result nobody reads."""
        self._waiting.append(Result(self, [self._call(statement, values)]))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Opens a transaction. With no read in it, it is sent as one message."""
        self._in_transaction, self._begun = True, False
        try:
            yield
            self._commit()
        except BaseException:
            self._in_transaction = False
            self._waiting.clear()
            if self.raw.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
                self.raw.execute("ROLLBACK")
            raise

    def flush(self) -> None:
        results, self._waiting = self._waiting, []
        if not any(result.statements for result in results):
            return
        if self._in_transaction and not self._begun:
            self._begun = True
            results.insert(0, Result(self, [b"BEGIN"]))
        cursor = self._cursor.execute(b";".join(chain.from_iterable(result.statements for result in results)))
        for result in results:
            for _ in result.statements:
                result.count += max(cursor.rowcount, 0)
                if cursor.rowcount > 0 and cursor.pgresult and cursor.pgresult.nfields:
                    result.rows = iter([tuple(map(restored, row)) for row in cursor.fetchall()])
                cursor.nextset()

    def abort(self) -> None:
        """Breaks the connection, and with it any wait for the server."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.raw.close()
        self._socket.close()

    def _commit(self) -> None:
        """Sends the waiting writes and commits. It goes straight to libpq, since every decision waits for this."""
        statements = [statement for result in self._waiting for statement in result.statements]
        self._waiting, self._in_transaction = [], False
        outcome = self.raw.pgconn.exec_(b";".join([*statements, b"COMMIT"] if self._begun else statements))
        if outcome.status == ExecStatus.FATAL_ERROR:
            raise psycopg.OperationalError("the connection broke") if self.raw.closed else error_from_result(outcome)

    def _inline(self, statement: str, values: Sequence[Any]) -> bytes:
        return _joined(statement, map(self._literal, values))

    def _call(self, statement: str, values: Sequence[Any]) -> bytes:
        """Returns the SQL that runs it as a prepared statement, which the server need not plan again."""
        key = (statement, *map(type, values))
        if (name := self._prepared.get(key)) is None:
            if len(self._prepared) >= PREPARED or not values:
                return self._inline(statement, values)
            name = b"s%d" % len(self._prepared)
            types = b",".join(TYPES.get(type(value), b"unknown") for value in values)
            numbered = _joined(statement, (b"$%d" % n for n in range(1, len(values) + 1)))
            self.raw.execute(b"PREPARE %b(%b) AS %b" % (name, types, numbered))
            self._prepared[key] = name
        return b"EXECUTE %b(%b)" % (name, b",".join(map(self._literal, values)))

    def _literal(self, value: object) -> bytes:
        if isinstance(value, str):
            return self._quote(stored(value).encode())
        if isinstance(value, int):
            return b"(%d)" % value
        if isinstance(value, bytes):
            return b"E'\\\\x%b'::bytea" % value.hex().encode()
        if isinstance(value, float):
            return b"'%r'::float8" % value
        if value is None:
            return b"NULL"
        raise TypeError(f"a {type(value).__name__} cannot be stored")


def _joined(statement: str, values: Iterable[bytes]) -> bytes:
    first, *rest = pieces(statement)
    return first + b"".join(chain.from_iterable(zip(values, rest, strict=True)))
