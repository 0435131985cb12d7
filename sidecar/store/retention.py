"""Prunes old records and idle sessions, in steps short enough to fit between decisions."""

from collections.abc import Iterator
from itertools import chain

from policies.facts import DAY_MS
from sidecar.settings.schema import Retention
from sidecar.store.database import Db
from sidecar.store.decisions import Decisions
from sidecar.store.keys import GLOBAL
from sidecar.store.prefixes import key_mark
from sidecar.store.turns import Turns

STEP_ROWS = 500
STEP_TURNS = 100
"""Each is decoded, to take it out of the sums."""
LEAST_DAYS = {"project": 7, "bridge": 35}
"""A project's row holds a week of slow commands. Without a bridge's, a frame from its spool could count twice."""


def prune(db: Db, retention: Retention, now: int, prefix: str = "") -> Iterator[int]:
    """Deletes expired rows in small steps, and yields the number that each step deleted."""
    old, idle = now - retention.record_days * DAY_MS, now - retention.idle_session_days * DAY_MS
    while deleted := Turns(db).prune(old, STEP_TURNS):
        yield deleted
    while deleted := Decisions(db).prune(old, STEP_ROWS):
        yield deleted
    lapsed = f"DELETE FROM advice WHERE id IN (SELECT id FROM advice WHERE until < ? LIMIT {STEP_ROWS})"
    while deleted := db.execute(lapsed, (old,)).rowcount:
        yield deleted
    # `touched` has no index, which would cost each decision a page, so the table is walked.
    # The global row and each host's hold the month's spending.
    after = mark = key_mark(prefix)
    page = f"SELECT key FROM state WHERE key > ? AND key < ? ORDER BY key LIMIT {STEP_ROWS}"
    longer = [(*_scope(mark, scope), min(idle, now - days * DAY_MS)) for scope, days in LEAST_DAYS.items()]
    while keys := db.execute(page, (after, f"{mark}~")).fetchall():
        [last] = keys[-1]
        yield db.execute(
            "DELETE FROM state WHERE key > ? AND key <= ? AND key != ? AND key NOT BETWEEN ? AND ?"
            f" AND touched < CASE{' WHEN key BETWEEN ? AND ? THEN ?' * len(longer)} ELSE ? END",
            (after, last, mark + GLOBAL, *_scope(mark, "host"), *chain.from_iterable(longer), idle),
        ).rowcount
        after = last


def _scope(mark: str, scope: str) -> tuple[str, str]:
    """Returns the range of a scope's keys: `0` follows `/`."""
    return f"{mark}{scope}/", f"{mark}{scope}0"
