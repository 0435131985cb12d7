"""The shared facts that policies read: the step gate, from the ledger, and the person's answers to advice."""

from typing import Literal

from msgspec import Struct

from policies import guards
from policies.advice import ACCEPT_MS, MUTE_MS
from policies.facts import DAY_MS, AdviceKind, Facts, Gate
from policies.guards.step_gate import gate_from
from sidecar.store.database import Db

GATE_REFRESH_MS = 4 * 60_000
LASTS_MS = {"accept": ACCEPT_MS, "reject": MUTE_MS, "undo": 0}

Verb = Literal["accept", "reject", "undo"]


class AdviceAnswer(Struct, frozen=True):
    """The latest answer to a kind of advice replaces the earlier ones, and holds until `until`."""

    at: int
    kind: AdviceKind
    decision: Verb
    until: int
    session: str = ""
    turn: int = 0
    note: str = ""


def save_answer(db: Db, a: AdviceAnswer) -> None:
    db.execute(
        "INSERT INTO advice (at, kind, decision, until, session, turn, note) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (a.at, a.kind, a.decision, a.until, a.session, a.turn, a.note),
    )


def latest_answers(db: Db) -> list[AdviceAnswer]:
    rows = db.execute(
        "SELECT at, kind, decision, until, session, turn, note FROM advice AS a"
        " WHERE id = (SELECT id FROM advice WHERE kind = a.kind ORDER BY at DESC, id DESC LIMIT 1) ORDER BY kind"
    )
    return [AdviceAnswer(*row) for row in rows]


def read_gate(db: Db, settings: guards.Settings, now: int) -> Gate:
    if settings.step_gate_mode == "fixed":
        return gate_from(settings, ())
    histogram = db.execute(
        "SELECT tool_calls, count(*) FROM turns WHERE at BETWEEN ? AND ? AND tool_calls >= ? GROUP BY 1 ORDER BY 1",
        (now - settings.step_gate_window_days * DAY_MS, now, settings.step_gate_work_turn_min),
    )
    return gate_from(settings, histogram.fetchall())


def read_facts(db: Db, gate: Gate) -> Facts:
    answers = latest_answers(db)
    return Facts(
        gate,
        accepted={a.kind: a.until for a in answers if a.decision == "accept"},
        muted={a.kind: a.until for a in answers if a.decision == "reject"},
    )
