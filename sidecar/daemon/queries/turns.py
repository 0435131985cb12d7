"""The GUI's queries: one turn's card, and the ledger by pages. Their cost does not grow with the store.

`+host` keeps SQLite off the index by host, where a session's own index is far narrower.
"""

from datetime import datetime, tzinfo
from itertools import groupby
from typing import Annotated, Any

from msgspec import Meta, Struct

from policies.record import TurnRecord
from sidecar.daemon.service import Service
from sidecar.protocol import wire
from sidecar.store.database import Db
from sidecar.store.ledger import decode_turn, turn_fields

MAX_DECISIONS = 20
MAX_TEXT_CHARS = 1000
MAX_PAGE = 100
NEWEST = (2**53, 2**53)

Position = tuple[wire.Number, wire.Number]
"""A row's sort key: its turn and start within a session, otherwise its end and id."""


class CardArgs(Struct):
    session: wire.Name
    turn: wire.Count


class LedgerArgs(Struct):
    session: wire.Name | None = None
    before: Position | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 50


async def card(service: Service, host: str, args: CardArgs) -> dict[str, Any]:
    def read(db: Db) -> dict[str, Any]:
        key = (args.session, args.turn, host)
        row = db.execute(
            "SELECT record FROM turns WHERE session = ? AND turn = ? AND host = ? ORDER BY started DESC LIMIT 1", key
        ).fetchone()
        decisions, omitted = _decisions(db, key)
        record = row and turn_fields(decode_turn(row[0]))
        return {"record": record, "decisions": decisions, "omitted": omitted}

    return await service.read(read)


async def ledger(service: Service, host: str, args: LedgerArgs) -> dict[str, Any]:
    zone = service.engine.translator.days.zone

    def read(db: Db) -> dict[str, Any]:
        rows = newest_turns(db, host, args.session, args.limit + 1, args.before or NEWEST)
        days = _by_day([record for _, record in rows[: args.limit]], zone)
        before = rows[args.limit - 1][0] if len(rows) > args.limit else None
        return {"days": days, "before": before, "timezone": str(zone)}

    return await service.read(read)


def newest_turns(
    db: Db, host: str, session: str | None, limit: int, before: Position = NEWEST
) -> list[tuple[Position, TurnRecord]]:
    if session is None:
        rows = db.execute(
            "SELECT at, id, record FROM turns WHERE host = ? AND (at, id) < (?, ?) ORDER BY at DESC, id DESC LIMIT ?",
            (host, *before, limit),
        )
    else:
        rows = db.execute(
            "SELECT turn, started, record FROM turns WHERE session = ? AND +host = ? AND (turn, started) < (?, ?)"
            " ORDER BY turn DESC, started DESC LIMIT ?",
            (session, host, *before, limit),
        )
    return [((major, minor), decode_turn(record)) for major, minor, record in rows]


def _by_day(records: list[TurnRecord], zone: tzinfo) -> list[dict[str, Any]]:
    ends = [(datetime.fromtimestamp(record.at / 1000, zone), record) for record in records]
    return [
        {"day": day.isoformat(), "turns": [turn_fields(record) | {"time": f"{end:%H:%M}"} for end, record in run]}
        for day, run in groupby(ends, lambda pair: pair[0].date())
    ]


def _decisions(db: Db, key: tuple[str, int, str]) -> tuple[list[dict[str, Any]], int]:
    """Equal ones are folded into one. Stops come first, then denials, so that the cut spares them."""
    rows = db.execute(
        "SELECT policy, command, status, tool, substr(text, 1, ?), count(*), sum(count(*)) OVER () FROM decisions"
        " WHERE session = ? AND turn = ? AND +host = ? GROUP BY policy, command, status, tool, text"
        " ORDER BY command = 'stop' DESC, command = 'deny' DESC, min(id) LIMIT ?",
        (MAX_TEXT_CHARS, *key, MAX_DECISIONS),
    ).fetchall()
    decisions = [
        dict(zip(("policy", "command", "status", "tool", "text", "count"), row[:-1], strict=True)) for row in rows
    ]
    return decisions, rows[0][-1] - sum(decision["count"] for decision in decisions) if rows else 0
