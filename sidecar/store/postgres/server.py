"""Implements the store's `Database` on PostgreSQL, for commands. The daemon uses the subclass in `lease`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sidecar.errors import SidecarError
from sidecar.store import schema
from sidecar.store.address import Address
from sidecar.store.database import PAGE_ROWS, Daemons, Database, R
from sidecar.store.postgres import faults, layout
from sidecar.store.postgres.connection import Connection
from sidecar.store.postgres.dialect import stored
from sidecar.store.prefixes import Prefixes

IDS_AT_ONCE = 64
LEASE_S = 25
"""The server ends a connection that has been silent for so long, and with it its locks."""
LOCKS = "'prefixes'::regclass::oid::int"
"""The first half of each advisory lock's key, which sets one schema's store apart from another's. The second half is
0 for the shared tables, twice a prefix's id for its lease, and one more than that for its standbys."""
LOCK_SHARED_TABLES = f"SELECT pg_advisory_xact_lock({LOCKS}, 0)"


class Postgres(Database):
    db: Connection
    faults = faults.FAULTS

    def __init__(self, address: Address) -> None:
        self.address, self.location, self.prefix = address, address.location, address.prefix

    def connect(self, *, write: bool = False) -> bool:
        """Connects, and for writing creates or upgrades the store. Returns False if there is no store to read."""
        with self.explained():
            self.db = Connection(self.address, "dsh-sidecar", write=write)
            try:
                return self._prepare_to_write() if write else self._prepare_to_read()
            except BaseException:
                self.db.close()
                raise

    def explain(self, error: BaseException) -> SidecarError:
        return faults.explain(self.location, error)

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.db.transaction():
            self.db.send_later(LOCK_SHARED_TABLES)
            Prefixes(self.db).add(self.prefix)
            yield
            self.db.execute(f"UPDATE {layout.OWN_TABLE} SET outside_commits = outside_commits + 1")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self.db.transaction():
            self.db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield

    def check(self) -> None:
        """Checks that every table can be read. The server looks after its own pages."""
        for table in self.tables():
            self.db.execute(f"SELECT * FROM {table} LIMIT 1")

    def tables(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for table, column in self._columns():
            found.setdefault(table, []).append(column)
        return found

    def scan(self, table: str, columns: list[str]) -> Iterator[list[tuple[Any, ...]]]:
        self.db.execute(f"DECLARE scan CURSOR FOR SELECT {', '.join(columns)} FROM {table}")
        while page := self.db.execute(f"FETCH {PAGE_ROWS} FROM scan").fetchall():
            yield page
        self.db.execute("CLOSE scan")

    def fill(self, table: str, columns: list[str], rows: list[tuple[Any, ...]]) -> None:
        self.db.flush()
        with self.db.raw.cursor().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN".encode()) as copy:
            for row in rows:
                copy.write_row([stored(value) if isinstance(value, str) else value for value in row])

    def new_ids(self) -> Iterator[int]:
        statement = "SELECT nextval(pg_get_serial_sequence('decisions', 'id')) FROM generate_series(1, ?) ORDER BY 1"
        return iter([number for (number,) in self.db.execute(statement, (IDS_AT_ONCE,))])

    def last_id(self) -> int:
        return int(self.db.execute("SELECT last_value - (NOT is_called)::int FROM decisions_id_seq").fetchone()[0])

    def continue_ids(self, last: int) -> None:
        for table, column in self._columns("AND attidentity != ''"):
            self.db.execute(
                f"SELECT setval(pg_get_serial_sequence(?, ?), greatest(max({column}), ?) + 1, false) FROM {table}",
                (table, column, last if table == "decisions" else 0),
            )
        self.db.execute(f"ANALYZE {', '.join(self.tables())}")

    def outside_commits(self) -> int:
        statement = f"SELECT outside_commits + (SELECT coalesce(max(id), 0) FROM advice) FROM {layout.OWN_TABLE}"
        return int(self.db.execute(statement).fetchone()[0])

    async def read(self, query: Callable[[Database], R]) -> R:
        """Runs the query on this same connection, since a command has no decisions to hold up."""
        return await self.run(lambda: query(self))

    def daemons(self) -> list[Daemons]:
        held = self.db.execute(
            "SELECT objid::bigint, application_name FROM pg_locks JOIN pg_stat_activity USING (pid)"
            " WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND classid = 'prefixes'::regclass"
            " AND datname = current_database() ORDER BY 2"
        ).fetchall()
        return [
            Daemons(
                prefix,
                next((name for key, name in held if key == 2 * number), None),
                [name for key, name in held if key == 2 * number + 1],
            )
            for number, prefix in self.db.execute("SELECT id, name FROM prefixes ORDER BY name")
        ]

    def _prepare_to_write(self) -> bool:
        # Other daemons wait for a transaction's locks, so one that is frozen has to end.
        self.db.execute(f"SET idle_in_transaction_session_timeout = '{LEASE_S}s'")
        self.db.execute("SET default_transaction_isolation = 'read committed'")
        layout.bring_up_to_date(self.db, self.location)
        return True

    def _prepare_to_read(self) -> bool:
        self.db.execute("SET default_transaction_read_only = on")
        found = layout.format_of(self.db, self.location)
        if 0 < found < len(schema.FORMATS):
            raise SidecarError(
                f"{self.location}: the store has format {found}; start this version's daemon to upgrade it"
            )
        return bool(found)

    def _columns(self, condition: str = "") -> list[tuple[str, str]]:
        return self.db.execute(
            "SELECT relname, attname FROM pg_attribute JOIN pg_class AS c ON c.oid = attrelid"
            " JOIN pg_namespace AS n ON n.oid = relnamespace WHERE nspname = current_schema() AND relkind = 'r'"
            f" AND relname != ? AND attnum > 0 AND NOT attisdropped {condition} ORDER BY c.oid, attnum",
            (layout.OWN_TABLE,),
        ).fetchall()
