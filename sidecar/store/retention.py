"""Prunes old records and idle sessions, in steps short enough to fit between decisions."""

from collections.abc import Iterator

from policies.facts import DAY_MS
from sidecar.settings.schema import Retention
from sidecar.store.database import Db

STEP_ROWS = 500


def prune(db: Db, retention: Retention, now: int) -> Iterator[int]:
    """Yields the number of rows that each step deleted. Each step commits by itself."""
    old, idle = now - retention.record_days * DAY_MS, now - retention.idle_session_days * DAY_MS
    for table, column in (("turns", "at"), ("decisions", "at"), ("advice", "until")):
        statement = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE {column} < ? LIMIT {STEP_ROWS})"
        while deleted := db.execute(statement, (old,)).rowcount:
            yield deleted
    # `touched` has no index, which would cost each decision a page, so the table is walked.
    # The global row holds the month's spending, and a project's holds a week of slow commands.
    position = 0
    walk = f"SELECT rowid FROM state WHERE rowid > ? ORDER BY rowid LIMIT {STEP_ROWS}"
    while rows := db.execute(walk, (position,)).fetchall():
        yield db.execute(
            "DELETE FROM state WHERE rowid BETWEEN ? AND ? AND key != 'global'"
            " AND touched < CASE WHEN key LIKE 'project/%' THEN ? ELSE ? END",
            (position + 1, rows[-1][0], min(idle, now - 7 * DAY_MS), idle),
        ).rowcount
        position = rows[-1][0]
