"""Stores a person's answers to advice: accept, reject or undo."""

from typing import Literal

from msgspec import Struct, structs

from policies.advice import ACCEPT_MS, MUTE_MS
from policies.facts import AdviceKind
from sidecar.store.database import Table, marks

LASTS_MS = {"accept": ACCEPT_MS, "reject": MUTE_MS, "undo": 0}

Verb = Literal["accept", "reject", "undo"]


class AdviceAnswer(Struct, frozen=True):
    """One answer. The latest to a kind of advice replaces the earlier ones, and holds until `until`."""

    at: int
    kind: AdviceKind
    decision: Verb
    until: int
    session: str = ""
    turn: int = 0
    note: str = ""


COLUMNS = ", ".join(AdviceAnswer.__struct_fields__)


class Advice(Table):
    def save(self, answer: AdviceAnswer) -> None:
        values = structs.astuple(answer)
        self._db.execute(f"INSERT INTO advice ({COLUMNS}) VALUES ({marks(values)})", values)

    def holds(self, answer: AdviceAnswer) -> bool:
        statement = "SELECT 1 FROM advice WHERE kind = ? AND at = ? AND decision = ? AND session = ? AND turn = ?"
        values = (answer.kind, answer.at, answer.decision, answer.session, answer.turn)
        return bool(self._db.execute(statement, values).fetchone())

    def latest(self) -> list[AdviceAnswer]:
        """Returns the latest answer to each kind of advice."""
        rows = self._db.execute(
            f"SELECT {COLUMNS} FROM advice AS a"
            " WHERE id = (SELECT id FROM advice WHERE kind = a.kind ORDER BY at DESC, id DESC LIMIT 1) ORDER BY kind"
        )
        return [AdviceAnswer(*row) for row in rows]
