"""Stores which turns are running, each with the bridge that it runs on."""

from sidecar.store.database import Table
from sidecar.store.keys import bridge_key
from sidecar.store.prefixes import key_mark

FORMAT_2 = (
    # The key's columns stand first, or SQLite 3.40's `quick_check` takes a sound table for damaged.
    """CREATE TABLE running_2 (
        prefix TEXT NOT NULL DEFAULT '', host TEXT NOT NULL, session TEXT NOT NULL, bridge TEXT NOT NULL,
        PRIMARY KEY (prefix, host, session)
    ) WITHOUT ROWID""",
    "INSERT INTO running_2 (host, session, bridge) SELECT host, session, bridge FROM running",
    "DROP TABLE running",
    "ALTER TABLE running_2 RENAME TO running",
)


class Running(Table):
    def begin(self, host: str, session: str, bridge: str) -> None:
        self._db.execute(
            "INSERT INTO running (prefix, host, session, bridge) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (prefix, host, session) DO UPDATE SET bridge = excluded.bridge",
            (self._prefix, host, session, bridge),
        )

    def end(self, host: str, session: str) -> None:
        statement = "DELETE FROM running WHERE prefix = ? AND host = ? AND session = ?"
        self._db.execute(statement, (self._prefix, host, session))

    def all(self) -> list[tuple[str, str, str]]:
        """Returns the host, session and bridge of each running turn."""
        statement = "SELECT host, session, bridge FROM running WHERE prefix = ? ORDER BY host, session"
        return self._db.execute(statement, (self._prefix,)).fetchall()

    def on_bridge(self, bridge: str) -> list[tuple[str, str]]:
        """Returns the host and session of each turn that runs on a bridge."""
        statement = "SELECT host, session FROM running WHERE prefix = ? AND bridge = ? ORDER BY host, session"
        return self._db.execute(statement, (self._prefix, bridge)).fetchall()

    def silent_bridges(self, since: int) -> list[str]:
        """Returns the bridges with a running turn that have sent no frame since then."""
        rows = self._db.execute(
            "SELECT DISTINCT bridge FROM running LEFT JOIN state ON key = ? || bridge"
            " WHERE prefix = ? AND coalesce(touched, 0) < ?",
            (key_mark(self._prefix) + bridge_key(""), self._prefix, since),
        )
        return [bridge for (bridge,) in rows]
