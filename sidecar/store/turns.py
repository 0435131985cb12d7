"""Stores the ledger: one record for each turn, as JSON, beside the columns that queries filter and sum by.

`+host` keeps SQLite off the index by host, where a session's own index is far narrower.
"""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from policies.record import TurnRecord
from policies.units import to_nano
from sidecar.days import iso
from sidecar.encoding import encode_json
from sidecar.store import sums
from sidecar.store.database import Db, Table, marks
from sidecar.store.logs import Logs
from sidecar.store.long_names import indexed
from sidecar.store.sums import decode_turn as decode_turn
from sidecar.store.totals import found_cost, known_cost, week_share

NEWEST = (2**53, 2**53)
KEY = ("session", "turn", "host", "started")
BAD_ENDINGS = ("error", "stopped", "blocked", "interrupted")
UPGRADE_PAGE = 2000
KEYS_IN_A_READ = 500
_FLAG_WOULD_BE_REFUSALS = (
    "UPDATE turns SET needs_look = 1 WHERE EXISTS (SELECT 1 FROM decisions AS d"
    " WHERE d.session = turns.session AND d.turn = turns.turn AND +d.host = turns.host"
    " AND d.status = 'observed' AND d.command IN ('deny', 'ask', 'stop', 'hold'))"
)
"""A record does not tell of a stop that was only observed, so that comes from the turn's decisions."""

Position = tuple[int, int]
"""A row's place in a listing: its turn and start within a session, otherwise its end and id."""
Number = tuple[str, int, str]
"""A session, a turn's number in it, and the host."""


class Sums(NamedTuple):
    turns: int
    total_ms: int
    tool_calls: int
    blocked: int
    tokens: int
    cost: int
    """Of the models whose price is known."""
    unpriced: int
    incomplete: int
    estimated: int


class Turns(Table):
    def save(self, host: str, turn: TurnRecord) -> None:
        self.save_all([(host, turn)])

    def save_all(self, records: Iterable[tuple[str, TurnRecord]]) -> list[TurnRecord]:
        """Saves records, each given with its host, in a transaction. Returns the records that they replaced.

        A record replaces an earlier one of its turn. An imported one began by another clock, so its start may differ.
        One from a log may differ in its number too, and gives way to the daemon's.
        """
        turns = [
            msgspec.structs.replace(turn, host=host, root=turn.root or turn.parent or turn.session)
            for host, turn in records
        ]
        if not turns:
            return []
        live = [turn for turn in turns if not (turn.from_log or turn.imported)]
        logged = Logs(self._db).superseded_by(live)
        stored, replaced = self._stored(turns + logged), logged.copy()
        held = {number: [old for old in olds if old not in logged] for number, olds in stored.items()}
        for turn in turns:
            kept: list[TurnRecord] = []
            for other in held.get(_number(turn), ()):
                (replaced if other.imported or other.started_at == turn.started_at else kept).append(other)
            held[_number(turn)] = [*kept, turn]
        removed = [old for number, olds in stored.items() for old in olds if not _among(old, held[number])]
        added = [turn for turn in turns if _among(turn, held[_number(turn)])]
        if gone := set(map(_key, removed)) - set(map(_key, added)):
            self._db.executemany(f"DELETE FROM turns WHERE {' AND '.join(f'{c} = ?' for c in KEY)}", sorted(gone))
        self._write(added)
        if unenforced := [_number(turn) for turn in added if turn.observed or turn.paused]:
            one_turn = " AND session = ? AND turn = ? AND host = ?"
            self._db.executemany(_FLAG_WOULD_BE_REFUSALS + one_turn, unenforced)
        sums.Sums(self._db).change_turns(added, removed)
        for turn in live:
            if turn.mended_usd is None and _may_be_short(turn, replaced):
                Logs(self._db).read_again(turn.host, turn.started_at)
        return replaced

    def prune(self, before: int, limit: int) -> int:
        """Deletes up to `limit` of the turns that ended before a time, in a transaction. Returns how many."""
        statement = "SELECT id, record FROM turns WHERE at < ? ORDER BY at LIMIT ?"
        rows = self._db.execute(statement, (before, limit)).fetchall()
        if rows:
            self._db.execute(f"DELETE FROM turns WHERE id IN ({marks(rows)})", [number for number, _ in rows])
            sums.Sums(self._db).change_turns([], list(sums.readable(text for _, text in rows)))
        return len(rows)

    def _stored(self, turns: list[TurnRecord]) -> dict[Number, list[TurnRecord]]:
        """Returns the stored records that have the same session, number and host as one of these."""
        found: dict[Number, list[TurnRecord]] = {}
        numbers = sorted(set(map(_number, turns)))
        for start in range(0, len(numbers), KEYS_IN_A_READ):
            page = numbers[start : start + KEYS_IN_A_READ]
            rows = self._db.execute(
                f"SELECT record FROM (VALUES {', '.join(['(?, ?, ?)'] * len(page))}) AS asked"
                " CROSS JOIN turns WHERE session = column1 AND turn = column2 AND host = column3",
                [value for number in page for value in number],
            )
            for record in sums.readable(text for (text,) in rows):
                found.setdefault(_number(record), []).append(record)
        return found

    def _write(self, turns: list[TurnRecord]) -> None:
        rows = [_row(turn) for turn in turns]
        updates = ", ".join(f"{column} = excluded.{column}" for column in rows[0] if column not in KEY)
        self._db.executemany(
            f"INSERT INTO turns ({', '.join(rows[0])}) VALUES ({marks(rows[0])})"
            f" ON CONFLICT ({', '.join(KEY)}) DO UPDATE SET {updates}",
            [tuple(row.values()) for row in rows],
        )

    def numbered(self, host: str, session: str, turn: int) -> list[TurnRecord]:
        """Returns the records of one turn number, newest first. There are several if the harness reused it."""
        statement = "SELECT record FROM turns WHERE session = ? AND turn = ? AND host = ? ORDER BY started DESC"
        return [decode_turn(record) for (record,) in self._db.execute(statement, (session, turn, host))]

    def newest(
        self, host: str, session: str | None, limit: int, before: Position = NEWEST
    ) -> list[tuple[Position, TurnRecord]]:
        if session is None:
            rows = self._db.execute(
                "SELECT at, id, record FROM turns WHERE host = ? AND (at, id) < (?, ?)"
                " ORDER BY at DESC, id DESC LIMIT ?",
                (host, *before, limit),
            )
        else:
            rows = self._db.execute(
                "SELECT turn, started, record FROM turns WHERE session = ? AND +host = ? AND (turn, started) < (?, ?)"
                " ORDER BY turn DESC, started DESC LIMIT ?",
                (session, host, *before, limit),
            )
        return [((major, minor), decode_turn(record)) for major, minor, record in rows]

    def has_session(self, host: str, session: str) -> bool:
        statement = "SELECT 1 FROM turns WHERE session = ? AND +host = ? LIMIT 1"
        return bool(self._db.execute(statement, (session, host)).fetchone())

    def with_subagents(self, session: str, host: str | None = None) -> tuple[str, ...]:
        """Returns the session, then its subagents at any depth. With a `host`, only those that ran there."""
        tree = [session]
        for member in tree:
            children = self._db.execute("SELECT DISTINCT session, host FROM turns WHERE parent = ?", (member,))
            tree += sorted({child for child, owner in children if child not in tree and host in (None, owner)})
        return tuple(tree)

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM turns").fetchone()[0])

    def sums(self, host: str, since: int = 0, until: int = NEWEST[0]) -> Sums:
        row = self._db.execute(
            "SELECT count(*), sum(total_ms), sum(tool_calls), sum(blocked), sum(tokens), sum(known_cost),"
            " count(*) - count(cost), sum(incomplete), sum(estimated) FROM turns WHERE host = ? AND at >= ? AND at < ?",
            (host, since, until),
        ).fetchone()
        return Sums(*(int(value or 0) for value in row))

    def by_tool_calls(self, since: int, until: int, at_least: int) -> list[tuple[int, int]]:
        """Returns each number of tool calls, rising, with the number of turns that made so many."""
        return self._db.execute(
            "SELECT tool_calls, count(*) FROM turns WHERE at BETWEEN ? AND ? AND tool_calls >= ? GROUP BY 1 ORDER BY 1",
            (since, until, at_least),
        ).fetchall()


def _number(turn: TurnRecord) -> Number:
    return turn.session, turn.turn, turn.host


def _key(turn: TurnRecord) -> tuple[str, int, str, int]:
    """Returns a record's values of `KEY`."""
    return *_number(turn), turn.started_at


def _among(turn: TurnRecord, others: list[TurnRecord]) -> bool:
    """Returns whether this very object is in the list. An equal one may be the same record, saved again."""
    return any(turn is other for other in others)


def _may_be_short(live: TurnRecord, replaced: list[TurnRecord]) -> bool:
    """Returns whether a live record should be compared with its log, even if that log has been read already."""
    same = (old for old in replaced if old.session == live.session and (old.from_log or old.mended_usd is not None))
    return live.incomplete or any(old.tokens.total > live.tokens.total for old in same)


def needs_look(turn: TurnRecord) -> bool:
    """Returns whether it failed, was stopped or interrupted, had a call denied or would have, or has a gap."""
    refused = turn.stopped_by or turn.blocked or turn.would_deny
    return bool(turn.reason in BAD_ENDINGS or refused or turn.gap or turn.unchecked or turn.incomplete)


def listed(name: str) -> str:
    """Returns a name as it is written in the columns `denied_by` and `models`."""
    return f"\n{name}\n"


def _row(turn: TurnRecord) -> dict[str, object]:
    return {
        "host": turn.host,
        "session": turn.session,
        "turn": turn.turn,
        "started": turn.started_at,
        "at": turn.at,
        "project": indexed(turn.project),
        "harness": turn.harness,
        "parent": turn.parent,
        "total_ms": turn.total_ms,
        "model_ms": turn.model_ms,
        "tool_ms": turn.tool_ms,
        "tool_calls": turn.tool_calls,
        "blocked": turn.blocked,
        "denied_by": "".join(map(listed, turn.denials)),
        "models": "".join(map(listed, sorted({turn.model, *(use.model for use in turn.models)} - {""}))),
        "tokens": turn.tokens.total,
        "cost": None if turn.cost_usd is None else to_nano(turn.cost_usd),
        "imported": int(turn.imported),
        "from_log": int(turn.from_log),
        "gap": int(turn.gap),
        "unchecked": turn.unchecked,
        "root": turn.root,
        "prompt": turn.prompt,
        "reason": turn.reason,
        "incomplete": int(turn.incomplete),
        "estimated": int(turn.estimated),
        "needs_look": int(needs_look(turn)),
        "known_cost": known_cost(turn),
        "found_cost": found_cost(turn),
        "week_share": week_share(turn),
        "record": encode_json(turn).decode(),
    }


def turn_fields(turn: TurnRecord) -> dict[str, Any]:
    """Returns a record as programs see it, with ISO 8601 times. `encode_json` prints its cost as a number."""
    fields: dict[str, Any] = msgspec.to_builtins(turn, builtin_types=(Decimal,))
    return fields | {"at": iso(turn.at), "startedAt": iso(turn.started_at)}


def _fill_format_2(db: Db) -> None:
    """Fills the new columns from plain JSON, and gives each record the root that its parents lead to."""
    links = db.execute("SELECT DISTINCT host, session, parent FROM turns WHERE parent IS NOT NULL")
    parents = {(host, session): parent for host, session, parent in links}
    decode = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode

    def columns(host: str, session: str, text: str) -> tuple[object, ...]:
        record, line = decode(text), [session]
        while (parent := parents.get((host, line[-1]))) and parent not in line:
            line.append(parent)
        record["root"], reason = line[-1], record["reason"]
        marked = reason in BAD_ENDINGS or any(record[name] for name in ("blocked", "gap", "unchecked", "incomplete"))
        models = listed(record["model"]) if record["model"] else ""
        return line[-1], models, reason, int(record["incomplete"]), int(marked), encode_json(record).decode()

    page, last = "SELECT id, host, session, record FROM turns WHERE id > ? ORDER BY id LIMIT ?", 0
    while rows := db.execute(page, (last, UPGRADE_PAGE)).fetchall():
        db.executemany(
            "UPDATE turns SET root = ?, models = ?, reason = ?, incomplete = ?, needs_look = ?, record = ?"
            " WHERE id = ?",
            [(*columns(*row), number) for number, *row in rows],
        )
        last = rows[-1][0]


FORMAT_2 = (
    "ALTER TABLE turns ADD COLUMN root TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE turns ADD COLUMN prompt INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE turns ADD COLUMN models TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE turns ADD COLUMN reason TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE turns ADD COLUMN incomplete INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE turns ADD COLUMN needs_look INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE turns ADD COLUMN estimated INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE turns ADD COLUMN known_cost INTEGER NOT NULL DEFAULT 0",
    "UPDATE turns SET known_cost = cost WHERE cost IS NOT NULL",
    _fill_format_2,
    "CREATE INDEX turns_by_prompt ON turns (root, prompt)",
    "CREATE INDEX turns_to_look_at ON turns (host, at) WHERE needs_look = 1",
)
FORMAT_3 = ("ALTER TABLE turns ADD COLUMN week_share INTEGER NOT NULL DEFAULT 0", _FLAG_WOULD_BE_REFUSALS)
