"""Reads one host's turns and decisions for the GUI. Each statement reads one page, day, prompt or turn.

`+host` keeps SQLite off the index by host, where a session's or a tree's own index is far narrower.
"""

from typing import NamedTuple

from policies.record import TurnRecord
from sidecar.store.database import Table
from sidecar.store.decisions import COLUMNS, Decision, Repeated, decision_from
from sidecar.store.turns import NEWEST, Position, decode_turn

FORMAT_2 = ("CREATE INDEX turns_by_root ON turns (root, at)",)

_IN_PROMPT = "root = ? AND prompt = ? AND +host = ?"
_OF_TURN = "session = ? AND turn = ? AND +host = ?"
_OF_TURNS = "(session, turn, host) IN (SELECT session, turn, host FROM turns WHERE {})"


class Selection(NamedTuple):
    """Some of a host's turns."""

    host: str
    root: str | None = None
    """A session, with its subagents."""
    session: str | None = None
    """A session alone."""
    needs_look: bool = False

    def where(self) -> tuple[str, tuple[str, ...]]:
        flagged = " AND needs_look = 1" if self.needs_look else ""
        if self.root:
            return f"root = ? AND +host = ?{flagged}", (self.root, self.host)
        if self.session:
            return f"session = ? AND +host = ?{flagged}", (self.session, self.host)
        return f"host = ?{flagged}", (self.host,)


class Totals(NamedTuple):
    turns: int
    subagents: int
    tokens: int
    cost: int
    """In nano-dollars, of the models whose price is known."""
    subagent_cost: int
    blocked: int
    stopped: int
    failed: int
    """This and the rest count turns."""
    needs_look: int
    unpriced: int
    incomplete: int
    estimated: int
    week_share: int
    """Hundredths of a point of the weekly window."""


class Views(Table):
    def page(self, chosen: Selection, limit: int, before: Position = NEWEST) -> list[tuple[Position, TurnRecord]]:
        """Returns the turns that ended last, each with its end and id."""
        where, values = chosen.where()
        rows = self._db.execute(
            f"SELECT at, id, record FROM turns WHERE {where} AND (at, id) < (?, ?) ORDER BY at DESC, id DESC LIMIT ?",
            (*values, *before, limit),
        )
        return [((at, number), decode_turn(record)) for at, number, record in rows]

    def totals_between(self, chosen: Selection, since: int, until: int) -> Totals:
        where, values = chosen.where()
        return self._totals(f"{where} AND at >= ? AND at < ?", (*values, since, until))

    def totals_of_prompt(self, host: str, turn: TurnRecord) -> Totals:
        return self._totals(_IN_PROMPT, (turn.root, turn.prompt, host))

    def ends_prompt(self, host: str, turn: TurnRecord) -> bool:
        """Returns whether the session's next turn, if it has one, belongs to another prompt."""
        following = self._db.execute(
            "SELECT prompt FROM turns WHERE session = ? AND turn > ? AND +host = ? ORDER BY turn LIMIT 1",
            (turn.session, turn.turn, host),
        ).fetchone()
        return following is None or following[0] != turn.prompt

    def decisions_of_turn(self, host: str, session: str, turn: int) -> list[Repeated]:
        return self._decisions(_OF_TURN, (session, turn, host))

    def decisions_of_subagents(self, host: str, turn: TurnRecord) -> list[Repeated]:
        """Returns the decisions about subagents in the prompt that the turn belongs to."""
        where = _OF_TURNS.format(f"{_IN_PROMPT} AND session != root")
        return self._decisions(where, (turn.root, turn.prompt, host))

    def latest_grant(self, host: str, turn: TurnRecord) -> int:
        """Returns the id of the last grant to the turn's prompt, or 0."""
        statement = f"SELECT max(id) FROM decisions WHERE {_OF_TURNS.format(_IN_PROMPT)} AND command = 'grant'"
        return int(self._db.execute(statement, (turn.root, turn.prompt, host)).fetchone()[0] or 0)

    def open_refusals(self, host: str, turn: TurnRecord) -> list[Repeated]:
        """Returns the enforced denials and stops in any turn of this turn's prompt that no grant has followed."""
        where, values = _OF_TURNS.format(_IN_PROMPT), (turn.root, turn.prompt, host)
        enforced = "command IN ('deny', 'stop') AND status IN ('issued', 'applied')"
        return self._decisions(f"{where} AND {enforced} AND +id > ?", (*values, self.latest_grant(host, turn)))

    def latest_wait(self, host: str, session: str, turn: int) -> Decision | None:
        """Returns the last hold or retry that the turn was given."""
        row = self._db.execute(
            f"SELECT {COLUMNS} FROM decisions WHERE {_OF_TURN} AND command IN ('hold', 'retry')"
            " ORDER BY id DESC LIMIT 1",
            (session, turn, host),
        ).fetchone()
        return decision_from(row) if row else None

    def _totals(self, where: str, values: tuple[str | int, ...]) -> Totals:
        row = self._db.execute(
            "SELECT count(*), count(DISTINCT CASE WHEN parent IS NOT NULL THEN session END),"
            " sum(tokens), sum(known_cost), sum(CASE WHEN parent IS NOT NULL THEN known_cost END), sum(blocked),"
            " count(CASE WHEN reason = 'stopped' THEN 1 END), count(CASE WHEN reason = 'error' THEN 1 END),"
            " sum(needs_look), count(*) - count(cost), sum(incomplete), sum(estimated), sum(week_share)"
            f" FROM turns WHERE {where}",
            values,
        ).fetchone()
        return Totals(*(int(value or 0) for value in row))

    def _decisions(self, where: str, values: tuple[str | int, ...]) -> list[Repeated]:
        """Returns decisions with equal ones merged into their latest, in the order of their first."""
        rows = self._db.execute(
            f"SELECT {COLUMNS}, times FROM decisions JOIN"
            " (SELECT min(id) AS earliest, max(id) AS latest, count(*) AS times FROM decisions"
            f"  WHERE {where} GROUP BY policy, command, status, tool, text) AS alike"
            " ON id = latest ORDER BY earliest",
            values,
        )
        return [Repeated(decision_from(row[:-1]), row[-1]) for row in rows]
