"""Measures what each turn asked of the change budget, and suggests limits that most turns would have fitted."""

from bisect import bisect_left
from collections import Counter
from math import ceil
from operator import le
from typing import NamedTuple

from msgspec import Struct

from policies import budget, events
from sidecar.engine.sessions import Session
from sidecar.engine.translation import Translated, Translator
from sidecar.protocol import wire
from sidecar.settings import Settings
from sidecar.store import Store
from sidecar.store.states import Row

PERCENT = 95
HEADROOM = 1.5
WHOLE = ("completed", "max-tokens")
"""The endings of a turn that has done its work. What follows a reply that was cut off is measured in the next turn."""
OWNER = "replay/usage"


class Limits(NamedTuple):
    max_files: int
    max_mutations: int
    max_bytes: int


class Needs(NamedTuple):
    """What the turns that changed files asked of the budget."""

    finished: Counter[Limits]
    cut_short: Counter[Limits]
    """These may have needed more than the log shows."""
    prompts: int
    """All of them, whether or not they changed a file."""


class Spent(Struct, gc=False):
    """What a prompt has changed, counted as `[budget]` does but with no limit."""

    files: set[int] = set()
    mutations: int = 0
    size: int = 0


class Needed(Struct, gc=False):
    """The smallest limits that admit every call of the running turn so far."""

    limits: Limits | None = None
    denied: bool = False
    """One of its calls was denied at the time, so it may have wanted more than the log shows."""


class BudgetRecorder(Translator):
    """Stands in for the engine's translator, to see the events that the budget sees."""

    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__(settings)
        self._store, self._budget = store, settings.table(budget.POLICY)
        self.needs: Counter[Limits] = Counter()
        """How many turns needed each set of limits."""
        self.cut_short: Counter[Limits] = Counter()
        """The same for the turns that did not finish. They are not among `needs`."""
        self.prompts = 0

    async def translate(self, session: Session, event: wire.Event) -> Translated:
        translated = await super().translate(session, event)
        for each in translated:
            self.prompts += isinstance(each, events.Reset) and each.cause == "prompt" and not each.ctx.parent
            if isinstance(each, events.ToolDone):
                if each.outcome == "denied":
                    _needed(session).denied = True
                if budget.counts(self._budget, each.call):
                    self._charge(session, each)
            elif isinstance(each, events.Reset) and budget.refills(self._budget, each):
                self._store.cache.put(self._budget_row(session), OWNER, Spent())
            elif isinstance(each, events.TurnEnd):
                needed = _needed(session)
                if needed.limits and (needed.denied or each.reason not in WHOLE):
                    self.cut_short[needed.limits] += 1
                elif needed.limits:
                    self.needs[needed.limits] += 1
                needed.limits, needed.denied = None, False
        return translated

    def _budget_row(self, session: Session) -> Row:
        row = session.row(budget.scope(self._budget))
        self._store.state.fill(self._store.cache.unloaded)  # a scratch store is never waited for
        self._store.cache.unloaded.clear()
        return row

    def _charge(self, session: Session, done: events.ToolDone) -> None:
        row = self._budget_row(session)
        spent, needed = row.get(OWNER, Spent), _needed(session)
        new = {path.key for path in done.call.writes} - spent.files
        size = done.call.size
        # The budget holds a call only to the limits that it adds to.
        asked = Limits(len(spent.files) + len(new) if new else 0, spent.mutations + 1, spent.size + size if size else 0)
        needed.limits = Limits(*map(max, asked, needed.limits or asked))
        if done.outcome == "ok":
            spent.files |= new
            spent.mutations += 1
            spent.size += size
            self._store.cache.changed.add(row)


def _needed(session: Session) -> Needed:
    return session.row("session").get(f"{OWNER}/turn", Needed)


def fitting(needs: Counter[Limits], limits: Limits) -> int:
    """How many of the turns fit the limits."""
    return sum(turns for need, turns in needs.items() if all(map(le, need, limits)))


def suggest(needs: Counter[Limits], present: Limits) -> Limits:
    """Limits with room above what most turns needed. None is lower than it is now."""
    most = tightest(needs, ceil(needs.total() * PERCENT / 100))
    return Limits(*(max(now, ceil(need * HEADROOM)) for need, now in zip(most, present, strict=True)))


def tightest(needs: Counter[Limits], enough: int) -> Limits:
    """Returns the lowest limits that `enough` turns fit, taking all three measures at the same rank."""
    measures = [sorted(measure) for measure in zip(*needs.elements(), strict=True)]

    def at(rank: int) -> Limits:
        return Limits(*(max(1, measure[rank]) for measure in measures))

    return at(bisect_left(range(needs.total()), enough, enough - 1, key=lambda rank: fitting(needs, at(rank))))
