"""The ledger's turns and the decision log, as rows and as JSON."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec

from policies.events import Scalar
from policies.record import TurnRecord
from policies.units import to_nano
from sidecar.days import iso
from sidecar.encoding import encode_json
from sidecar.store.database import Db

DECISION_COLUMNS = (
    "at, host, session, turn, project, call_id, tool, policy, command, text, figures, settings, status, id"
)

decode_turn = msgspec.json.Decoder(TurnRecord).decode


class Decision(msgspec.Struct, gc=False):
    """One command of one policy, with what it was based on."""

    at: int
    host: str
    session: str
    turn: int
    project: str
    call_id: str | None
    tool: str | None
    policy: str
    command: str
    """`deny`, `notice`, `stop`, `followup`, `skip` or `alert`."""
    text: str
    figures: dict[str, Scalar]
    settings: msgspec.Raw
    """The policy's table as it stood, in JSON."""
    status: str
    """`issued` until the bridge reports `applied`, `late`, `cancelled`, `queued` or `disabled`.
    Never sent to a bridge: `observed`, `overruled` (a followup, by a stop) and `recorded` (a skip or an alert)."""
    id: int = 0


def save_turn(db: Db, host: str, turn: TurnRecord) -> None:
    """Replaces an earlier record of the same turn. An imported one began by another clock, so its start differs."""
    db.execute(
        "DELETE FROM turns WHERE session = ? AND turn = ? AND host = ? AND json_extract(record, '$.imported')",
        (turn.session, turn.turn, host),
    )
    db.execute(
        "INSERT OR REPLACE INTO turns (host, session, turn, started, at, project, total_ms, model_ms, tool_ms,"
        " tool_calls, blocked, tokens, cost, record) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(host, turn.session, turn.turn, turn.started_at, turn.at, turn.project),
            *(turn.total_ms, turn.model_ms, turn.tool_ms, turn.tool_calls, turn.blocked, turn.tokens.total),
            None if turn.cost_usd is None else to_nano(turn.cost_usd),
            encode_json(turn).decode(),
        ),
    )


def save_decision(db: Db, d: Decision) -> None:
    """Gives the decision its id."""
    cursor = db.execute(
        "INSERT INTO decisions (at, host, session, turn, project, call_id, tool, policy, command, text, figures,"
        " settings, status) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(d.at, d.host, d.session, d.turn, d.project, d.call_id, d.tool, d.policy, d.command, d.text),
            *(encode_json(d.figures).decode(), bytes(d.settings).decode(), d.status),
        ),
    )
    d.id = cursor.lastrowid or 0


def settle_decisions(db: Db, host: str, ids: list[int], status: str) -> None:
    db.executemany(
        "UPDATE decisions SET status = ? WHERE id = ? AND host = ? AND status = 'issued'",
        [(status, decision, host) for decision in ids],
    )


def turn_fields(turn: TurnRecord) -> dict[str, Any]:
    """A record as programs see it, with ISO 8601 times. `encode_json` prints its cost as a number."""
    fields: dict[str, Any] = msgspec.to_builtins(turn, builtin_types=(Decimal,))
    return fields | {"at": iso(turn.at), "startedAt": iso(turn.started_at)}


def decision_from(row: Sequence[Any]) -> Decision:
    """`row` holds `DECISION_COLUMNS`."""
    *head, figures, settings, status, number = row
    fields: list[Any] = [*head, msgspec.json.decode(figures), msgspec.Raw(settings), status, number]
    return Decision(*fields)
