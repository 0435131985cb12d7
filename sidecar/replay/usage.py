"""Measures what each turn asked of the change budget, and suggests limits that most turns would have fitted."""

from bisect import bisect_left
from math import ceil
from typing import NamedTuple

from msgspec import Struct

from policies import budget, events
from sidecar.engine.sessions import Place, Translator
from sidecar.protocol import wire
from sidecar.settings import Settings
from sidecar.store.database import Db
from sidecar.store.states import States

PERCENT = 95
OWNER = "replay/usage"


class Limits(NamedTuple):
    max_files: int
    max_mutations: int
    max_bytes: int


class Spent(Struct, gc=False):
    """As `[budget]` counts, but with no limit."""

    files: set[int] = set()
    mutations: int = 0
    size: int = 0


class Needed(Struct, gc=False):
    """The smallest limits that admit every call of the running turn so far."""

    limits: Limits | None = None


class Gauge(Translator):
    """Stands in for the engine's translator, to see the events that the budget sees."""

    def __init__(self, db: Db, states: States, settings: Settings) -> None:
        super().__init__(states, settings)
        self._db, self._budget = db, settings.table(budget.POLICY)
        db.execute("CREATE TABLE needs (files INTEGER, mutations INTEGER, bytes INTEGER)")

    def translate(self, place: Place, event: wire.Event) -> list[events.Event]:
        translated = super().translate(place, event)
        for each in translated:
            if isinstance(each, events.ToolDone) and budget.counts(self._budget, each.call):
                self._charge(place, each)
            elif isinstance(each, events.Reset) and budget.refills(self._budget, each):
                place.states.put(place.row(budget.scope(self._budget)).key, OWNER, Spent())
            elif isinstance(each, events.TurnEnd):
                needed = place.row("session").get(f"{OWNER}/turn", Needed)
                if needed.limits:
                    self._db.execute("INSERT INTO needs VALUES (?, ?, ?)", needed.limits)
                needed.limits = None
        return translated

    def _charge(self, place: Place, done: events.ToolDone) -> None:
        row = place.row(budget.scope(self._budget))
        spent, needed = row.get(OWNER, Spent), place.row("session").get(f"{OWNER}/turn", Needed)
        new = {path.key for path in done.call.writes} - spent.files
        size = done.call.size
        # The budget holds a call only to the limits that it adds to.
        asked = Limits(len(spent.files) + len(new) if new else 0, spent.mutations + 1, spent.size + size if size else 0)
        needed.limits = Limits(*map(max, asked, needed.limits or asked))
        if done.outcome == "ok":
            spent.files |= new
            spent.mutations += 1
            spent.size += size
            place.states.changed.add(row)


def fitting(db: Db, limits: Limits | None = None) -> int:
    """How many turns that change files fit the limits. Without limits, all do."""
    where = " WHERE files <= ? AND mutations <= ? AND bytes <= ?" if limits else ""
    return int(db.execute(f"SELECT count(*) FROM needs{where}", limits or ()).fetchone()[0])


def suggest(db: Db) -> Limits | None:
    """Each measure at one rank, the lowest at which enough turns fit all three at once."""

    def at(rank: int) -> Limits:
        query = "SELECT max(1, {0}) FROM needs ORDER BY {0} LIMIT 1 OFFSET ?"
        return Limits(*(db.execute(query.format(c), (rank,)).fetchone()[0] for c in ("files", "mutations", "bytes")))

    turns = fitting(db)
    enough = ceil(turns * PERCENT / 100)
    return at(bisect_left(range(turns), enough, enough - 1, key=lambda rank: fitting(db, at(rank)))) if turns else None
