"""Stores the progress of `sidecar import --logs`: how far each log was read, and which turn each reply counted in.

Paths and the ids of replies are kept as digests.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from policies.record import TurnRecord
from policies.units import digest
from sidecar.store.database import Table, marks
from sidecar.store.long_names import whole_project
from sidecar.store.sums import readable

KEYS_IN_A_READ = 500

FORMAT_2 = (
    "ALTER TABLE turns ADD COLUMN from_log INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX turns_from_logs ON turns (session) WHERE from_log = 1",
    "CREATE TABLE log_files (host TEXT NOT NULL, file INTEGER NOT NULL, size INTEGER NOT NULL,"
    " modified INTEGER NOT NULL, edges INTEGER NOT NULL, terms INTEGER NOT NULL, mark TEXT NOT NULL,"
    " PRIMARY KEY (host, file)) WITHOUT ROWID",
    "CREATE TABLE log_replies (reply INTEGER NOT NULL, turn INTEGER NOT NULL, at INTEGER NOT NULL,"
    " PRIMARY KEY (reply)) WITHOUT ROWID",
)

FORMAT_3 = (
    "ALTER TABLE turns ADD COLUMN found_cost INTEGER NOT NULL DEFAULT 0",
    "UPDATE turns SET found_cost = known_cost WHERE from_log = 1",
    "CREATE INDEX turns_with_found_cost ON turns (at) WHERE found_cost > 0",
)


class LogFile(NamedTuple):
    """A log as it was when it was read."""

    file: int
    size: int
    modified: int
    edges: int
    """A digest of its first and last bytes, which tells a log that has grown from one that was rewritten."""
    terms: int
    """A digest of the settings that it was read under."""
    mark: str
    """Where to read on."""


class FoundCost(NamedTuple):
    """A turn, with the nano-dollars of it that only its log told of."""

    host: str
    session: str
    root: str
    project: str
    started: int
    at: int
    cost: int


def key_of(text: str) -> int:
    """Returns the text's digest in 63 bits, which any store can hold."""
    return digest(text, 8) >> 1


def file_key(path: Path) -> int:
    return key_of(str(path.absolute()))


def same_work(one: TurnRecord, other: TurnRecord) -> bool:
    """Returns whether two records of a session, one from its log and one live, cover the same time.

    Their numbers may differ, and their ends do by a little. A session runs one turn at a time, so any overlap counts.
    """
    return one.started_at == other.started_at or (one.started_at < other.at and other.started_at < one.at)


class Logs(Table):
    def files(self, host: str) -> dict[int, LogFile]:
        rows = self._db.execute(f"SELECT {', '.join(LogFile._fields)} FROM log_files WHERE host = ?", (host,))
        return {row[0]: LogFile(*row) for row in rows}

    def save_files(self, host: str, files: Iterable[LogFile]) -> None:
        updates = ", ".join(f"{column} = excluded.{column}" for column in LogFile._fields[1:])
        self._db.executemany(
            f"INSERT INTO log_files (host, {', '.join(LogFile._fields)}) VALUES (?, {marks(LogFile._fields)})"
            f" ON CONFLICT (host, file) DO UPDATE SET {updates}",
            [(host, *file) for file in files],
        )

    def read_again(self, host: str, since: int) -> None:
        """Forgets how far the logs were read that have been written to since a time."""
        statement = "DELETE FROM log_files WHERE host = ? AND modified >= ?"
        self._db.execute(statement, (host, min(since * 1_000_000, 2**63 - 1)))

    def owners(self, replies: Sequence[int]) -> dict[int, int]:
        """Returns the turn of each of these replies that has one."""
        found: dict[int, int] = {}
        for start in range(0, len(replies), KEYS_IN_A_READ):
            page = replies[start : start + KEYS_IN_A_READ]
            found.update(self._db.execute(f"SELECT reply, turn FROM log_replies WHERE reply IN ({marks(page)})", page))
        return found

    def save_owners(self, owners: Mapping[int, int], at: int) -> None:
        """Stores the turn of each reply. `at` is no earlier than any of the replies."""
        rows = [(reply, turn, at) for reply, turn in sorted(owners.items())]
        self._db.executemany("INSERT INTO log_replies (reply, turn, at) VALUES (?, ?, ?)", rows)

    def old_replies(self, before: int) -> list[int]:
        return [reply for (reply,) in self._db.execute("SELECT reply FROM log_replies WHERE at < ?", (before,))]

    def forget_replies(self, replies: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM log_replies WHERE reply = ?", [(reply,) for reply in replies])

    def around(self, host: str, session: str, since: int, until: int) -> list[TurnRecord]:
        """Returns the session's records that touch a span of time."""
        statement = "SELECT record FROM turns WHERE session = ? AND +host = ? AND at >= ? AND started <= ?"
        return list(readable(text for (text,) in self._db.execute(statement, (session, host, since, until))))

    def found_costs(self, since: int) -> list[FoundCost]:
        columns = "host, session, root, project, started, at, found_cost"
        rows = self._db.execute(f"SELECT {columns} FROM turns WHERE found_cost > 0 AND at >= ?", (since,)).fetchall()
        projects = {name: whole_project(self._db, name) for name in {row[3] for row in rows}}
        return [turn._replace(project=projects[turn.project]) for turn in map(FoundCost._make, rows)]

    def live_endings(self, host: str, harness: str, since: int, until: int) -> list[TurnRecord]:
        """Returns the records that the daemon made of a harness's turns that ended in a span of time."""
        rows = self._db.execute(
            "SELECT record FROM turns WHERE host = ? AND at BETWEEN ? AND ? AND harness = ? AND from_log = 0",
            (host, since, until, harness),
        )
        return list(readable(text for (text,) in rows))

    def superseded_by(self, live: Sequence[TurnRecord]) -> list[TurnRecord]:
        """Returns the records from logs that these live records replace."""
        found: list[TurnRecord] = []
        sessions = sorted({turn.session for turn in live})
        since = min((turn.started_at for turn in live), default=0)
        for start in range(0, len(sessions), KEYS_IN_A_READ):
            page = sessions[start : start + KEYS_IN_A_READ]
            statement = f"SELECT record FROM turns WHERE from_log = 1 AND session IN ({marks(page)}) AND +at >= ?"
            found += readable(text for (text,) in self._db.execute(statement, [*page, since]))
        return [
            logged
            for logged in found
            if any(
                (turn.host, turn.session) == (logged.host, logged.session) and same_work(logged, turn) for turn in live
            )
        ]
