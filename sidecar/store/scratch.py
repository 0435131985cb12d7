"""Sorts more data than should be held in memory, in SQLite's temporary database.

Its file has no name, so nothing of a shell command is left on disk.
"""

import sqlite3
from collections.abc import Iterable, Iterator

from policies.record import TurnRecord
from sidecar.encoding import encode_json
from sidecar.store.turns import decode_turn


class EventSorter:
    """Takes the encoded events of many sessions, and gives them back in the order of their time."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE events (number INTEGER PRIMARY KEY, at INTEGER, event BLOB)")
        self._db.execute("CREATE TABLE claims (id TEXT PRIMARY KEY) WITHOUT ROWID")

    def claim(self, name: str) -> bool:
        """Marks a session or reply as seen. Returns False if it was seen before."""
        return bool(self._db.execute("INSERT OR IGNORE INTO claims (id) VALUES (?)", (name,)).rowcount)

    def add(self, rows: Iterable[tuple[int, int, bytes]]) -> None:
        """Adds events, each as a rising number, a time and the encoded event."""
        self._db.executemany("INSERT INTO events (number, at, event) VALUES (?, ?, ?)", rows)

    def drop_after(self, number: int) -> None:
        self._db.execute("DELETE FROM events WHERE number > ?", (number,))

    def __iter__(self) -> Iterator[bytes]:
        return (event for (event,) in self._db.execute("SELECT event FROM events ORDER BY at, number"))

    def close(self) -> None:
        self._db.close()


class LatestRecords:
    """Takes any number of records for a turn, and keeps the latest."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE turns (session, turn, at, record, PRIMARY KEY (session, turn))")

    def add(self, record: TurnRecord) -> None:
        self._db.execute(
            "INSERT INTO turns (session, turn, at, record) VALUES (?, ?, ?, ?) ON CONFLICT (session, turn)"
            " DO UPDATE SET at = excluded.at, record = excluded.record WHERE excluded.at >= at",
            (record.session, record.turn, record.at, encode_json(record)),
        )

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM turns").fetchone()[0])

    def __iter__(self) -> Iterator[TurnRecord]:
        return (decode_turn(record) for (record,) in self._db.execute("SELECT record FROM turns ORDER BY rowid"))

    def close(self) -> None:
        self._db.close()
