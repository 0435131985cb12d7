"""Stores the topic prefixes whose daemons have used this database, each with its latest lease's fencing number."""

from sidecar.store.database import Table

FORMAT_2 = (
    """CREATE TABLE prefixes (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, fence INTEGER NOT NULL DEFAULT 0
    )""",
)


class Prefixes(Table):
    def add(self, name: str) -> None:
        self._db.execute(
            "INSERT INTO prefixes (name) SELECT ? WHERE NOT EXISTS (SELECT 1 FROM prefixes WHERE name = ?)",
            (name, name),
        )

    def others(self) -> list[str]:
        rows = self._db.execute("SELECT name FROM prefixes WHERE name != ? ORDER BY name", (self._prefix,))
        return [name for (name,) in rows]


def key_mark(prefix: str) -> str:
    """Returns the text before a prefix's keys in the table of state. No prefix has a space; no key starts `@`."""
    return f"@{prefix} " if prefix else ""
