"""Stores decisions: every command other than `allow`, with what it was based on and what became of it."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from policies.events import Scalar
from sidecar.encoding import encode_json
from sidecar.store.database import Table, marks
from sidecar.store.sums import TAKEN, Counted, Sums


class Decision(msgspec.Struct, gc=False):
    """One command of one policy."""

    at: int
    host: str
    session: str
    turn: int
    project: str
    call_id: str | None
    tool: str | None
    policy: str
    command: str
    """`deny`, `notice`, `stop`, `followup`, `hold`, `retry`, `grant`, `skip` or `alert`."""
    text: str
    figures: dict[str, Scalar]
    settings: msgspec.Raw
    """The policy's table as it stood, in JSON."""
    status: str
    """`issued` until the bridge reports `applied`, `late`, `cancelled`, `queued` or `disabled`.
    Never sent to a bridge: `observed`, `overruled` (a followup, by a stop), `unsupported` (the bridge cannot carry
    it out) and `recorded` (a skip or an alert)."""
    id: int = 0
    harness: str = ""


COLUMNS = ", ".join(Decision.__struct_fields__)
COUNTED_COLUMNS = ", ".join(Counted._fields)


class Repeated(NamedTuple):
    """Decisions that are alike, as the first of them and their number."""

    first: Decision
    times: int


def decision_from(row: Sequence[Any]) -> Decision:
    """Builds a decision from a row of `COLUMNS`."""
    fields = dict(zip(Decision.__struct_fields__, row, strict=True))
    fields["figures"], fields["settings"] = msgspec.json.decode(fields["figures"]), msgspec.Raw(fields["settings"])
    return Decision(**fields)


def _row(decision: Decision) -> tuple[object, ...]:
    as_text = {"figures": encode_json(decision.figures).decode(), "settings": bytes(decision.settings).decode()}
    return tuple((msgspec.structs.asdict(decision) | as_text).values())


class Decisions(Table):
    def save(self, decisions: Sequence[Decision]) -> None:
        """Inserts decisions, which already have their ids, and adds them to the sums."""
        statement = f"INSERT INTO decisions ({COLUMNS}) VALUES ({marks(Decision.__struct_fields__)})"
        self._db.executemany(statement, [_row(decision) for decision in decisions])
        Sums(self._db).change_decisions(map(Counted._make, map(attrgetter(*Counted._fields), decisions)), 1)

    def settle(self, host: str, ids: Iterable[int], status: str) -> None:
        """Notes what a bridge did with them. A host cannot settle another's."""
        unsettled, keys = "id = ? AND host = ? AND status = 'issued'", [(number, host) for number in set(ids)]
        if status not in TAKEN:  # they have counted since they were issued
            statement = f"SELECT {COUNTED_COLUMNS} FROM decisions WHERE {unsettled}"
            unused = [Counted(*row) for key in keys for row in self._db.execute(statement, key)]
            Sums(self._db).change_decisions(unused, -1)
            Sums(self._db).change_decisions((counted._replace(status=status) for counted in unused), 1)
        self._db.executemany(f"UPDATE decisions SET status = ? WHERE {unsettled}", [(status, *key) for key in keys])

    def prune(self, before: int, limit: int) -> int:
        """Deletes up to `limit` of those from before a time, in a transaction. Returns how many."""
        statement = f"SELECT id, {COUNTED_COLUMNS} FROM decisions WHERE at < ? ORDER BY at LIMIT ?"
        rows = self._db.execute(statement, (before, limit)).fetchall()
        if rows:
            self._db.execute(f"DELETE FROM decisions WHERE id IN ({marks(rows)})", [row[0] for row in rows])
            Sums(self._db).change_decisions((Counted(*row[1:]) for row in rows), -1)
        return len(rows)

    def in_order(self) -> Iterator[Decision]:
        return map(decision_from, self._db.execute(f"SELECT {COLUMNS} FROM decisions ORDER BY id"))

    def has_policy(self, policy: str, host: str | None = None) -> bool:
        statement = f"SELECT 1 FROM decisions WHERE policy = ?{' AND host = ?' if host else ''} LIMIT 1"
        return bool(self._db.execute(statement, (policy, host) if host else (policy,)).fetchone())

    def by_turn(self) -> Iterator[Repeated]:
        """Yields the decisions grouped by turn, policy and command, with turns in the order of their first one."""
        rows = self._db.execute(
            f"SELECT {COLUMNS}, times FROM decisions JOIN"
            " (SELECT min(id) AS first, count(*) AS times, min(min(id)) OVER (PARTITION BY session, turn) AS opening"
            "  FROM decisions GROUP BY session, turn, policy, command) AS alike"
            " ON id = first ORDER BY opening, id"
        )
        return (Repeated(decision_from(row[:-1]), row[-1]) for row in rows)

    def by_command(self) -> list[tuple[str, str, int, int]]:
        """Returns how often, and in how many turns, each policy gave each command. The most widespread is first."""
        return self._db.execute(
            "SELECT policy, command, sum(times), count(*) FROM"
            " (SELECT policy, command, count(*) AS times FROM decisions GROUP BY policy, command, session, turn) AS t"
            " GROUP BY policy, command ORDER BY 4 DESC, 1, 2"
        ).fetchall()
