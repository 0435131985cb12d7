"""Stores alerts until every receiver has had them. An alert is committed together with its decision."""

from typing import NamedTuple

from sidecar.store.database import Table, marks
from sidecar.store.decisions import Decision

FORMAT_2 = (
    """CREATE TABLE alerts (
        id INTEGER PRIMARY KEY, at INTEGER NOT NULL, host TEXT NOT NULL, project TEXT NOT NULL, session TEXT NOT NULL,
        topic TEXT NOT NULL, text TEXT NOT NULL, remedy TEXT NOT NULL, delivered_to TEXT NOT NULL,
        prefix TEXT NOT NULL DEFAULT ''
    )""",
)
FORMAT_3 = ("ALTER TABLE alerts ADD COLUMN title TEXT NOT NULL DEFAULT ''",)


class PendingAlert(NamedTuple):
    decision: Decision
    topic: str
    remedy: str
    title: str = ""


class StoredAlert(NamedTuple):
    id: int
    """Its decision's."""
    at: int
    host: str
    project: str
    session: str
    topic: str
    text: str
    remedy: str
    title: str = ""
    """Empty for the topic's own."""
    delivered_to: str = ""
    """A digest of each receiver's URL that has taken it, with spaces between."""


COLUMNS = ", ".join(StoredAlert._fields)


class Alerts(Table):
    def add(self, alert: PendingAlert) -> None:
        d = alert.decision
        row = StoredAlert(d.id, d.at, d.host, d.project, d.session, alert.topic, d.text, alert.remedy, alert.title)
        self._db.execute(f"INSERT INTO alerts ({COLUMNS}, prefix) VALUES ({marks(row)}, ?)", (*row, self._prefix))

    def waiting_for(self, receiver: str, limit: int) -> list[StoredAlert]:
        """Returns the alerts that a receiver has not had yet, oldest first."""
        rows = self._db.execute(
            f"SELECT {COLUMNS} FROM alerts WHERE prefix = ? AND replace(delivered_to, ?, '') = delivered_to"
            " ORDER BY id LIMIT ?",
            (self._prefix, receiver, limit),
        )
        return [StoredAlert(*row) for row in rows]

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM alerts WHERE prefix = ?", (self._prefix,)).fetchone()[0])

    def note_delivery(self, alert: int, receiver: str) -> None:
        self._db.execute("UPDATE alerts SET delivered_to = delivered_to || ? WHERE id = ?", (f"{receiver} ", alert))

    def clear(self, receivers: list[str], before: int) -> None:
        """Removes those that all of `receivers` have had, and those from before that time."""
        had = "".join(" AND replace(delivered_to, ?, '') != delivered_to" for _ in receivers)
        statement = f"DELETE FROM alerts WHERE prefix = ? AND (at < ? OR (delivered_to != ''{had}))"
        self._db.execute(statement, (self._prefix, before, *receivers))
