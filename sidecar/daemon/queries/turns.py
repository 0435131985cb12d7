"""The GUI's queries: one turn's card, and the ledger by pages. Their cost does not grow with the store."""

from datetime import datetime, tzinfo
from itertools import groupby
from typing import Annotated, Any

from msgspec import Meta, Struct

from policies.record import TurnRecord
from sidecar.daemon.runtime import Runtime
from sidecar.protocol import wire
from sidecar.store import Store
from sidecar.store.decisions import Repeated
from sidecar.store.turns import NEWEST, turn_fields

MAX_DECISIONS = 20
MAX_TEXT_CHARS = 1000
MAX_PAGE = 100

Position = tuple[wire.Number, wire.Number]
"""A row's sort key: its turn and start within a session, otherwise its end and id."""


class CardArgs(Struct):
    session: wire.Name
    turn: wire.Count


class LedgerArgs(Struct):
    session: wire.Name | None = None
    before: Position | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 50


async def card(runtime: Runtime, host: str, args: CardArgs) -> dict[str, Any]:
    def read(store: Store) -> dict[str, Any]:
        records = store.turns.numbered(host, args.session, args.turn)
        decisions, omitted = store.decisions.of_turn(host, args.session, args.turn, MAX_DECISIONS)
        record = turn_fields(records[0]) if records else None
        return {"record": record, "decisions": [*map(_shown, decisions)], "omitted": omitted}

    return await runtime.store.read(read)


async def ledger(runtime: Runtime, host: str, args: LedgerArgs) -> dict[str, Any]:
    zone = runtime.engine.around.days.zone

    def read(store: Store) -> dict[str, Any]:
        rows = store.turns.newest(host, args.session, args.limit + 1, args.before or NEWEST)
        days = _by_day([record for _, record in rows[: args.limit]], zone)
        before = rows[args.limit - 1][0] if len(rows) > args.limit else None
        return {"days": days, "before": before, "timezone": str(zone)}

    return await runtime.store.read(read)


def _by_day(records: list[TurnRecord], zone: tzinfo) -> list[dict[str, Any]]:
    ends = [(datetime.fromtimestamp(record.at / 1000, zone), record) for record in records]
    return [
        {"day": day.isoformat(), "turns": [turn_fields(record) | {"time": f"{end:%H:%M}"} for end, record in run]}
        for day, run in groupby(ends, lambda pair: pair[0].date())
    ]


def _shown(repeated: Repeated) -> dict[str, Any]:
    fields = {name: getattr(repeated.first, name) for name in ("policy", "command", "status", "tool")}
    return fields | {"text": repeated.first.text[:MAX_TEXT_CHARS], "count": repeated.times}
