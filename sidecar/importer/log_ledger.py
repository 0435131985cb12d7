"""Decides what the ledger lacks of the turns that logs tell of, and saves that."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from policies.record import TurnRecord
from policies.units import to_nano
from sidecar.engine.logged_spend import running_turn
from sidecar.engine.prices import Tariff
from sidecar.importer.logged_turns import LoggedTurn, record_of
from sidecar.importer.mending import mend, without_titles
from sidecar.importer.target import Counts, Result, Target
from sidecar.importer.turns import FUTURE_MS
from sidecar.store.logs import LogFile, Logs, same_work

NEAR_MS = 2000
"""How far a live record's times may be from those in the log."""
LATE_MS = 60_000
"""Live, a turn also lasts through the hooks that follow its last reply."""


@dataclass
class Found:
    """What an import found in one harness's logs."""

    counts: Counts = field(default_factory=Counts)
    read: int = 0
    unchanged: int = 0
    tokens: int = 0
    """What it added to the ledger. So is `cost`, in billionths of a dollar."""
    cost: int = 0
    unpriced: Counter[str] = field(default_factory=Counter)
    """Tokens by model."""
    estimated: int = 0
    """Turns whose cost rests in part on an estimate."""
    unseen: dict[str, TurnRecord] = field(default_factory=dict)
    """By session, subagents aside: the latest turn that was added, and that no bridge is reporting."""

    def add(self, record: TurnRecord, sign: int) -> None:
        self.tokens += sign * record.tokens.total
        self.estimated += sign * record.estimated
        for use in record.models:
            if use.cost_usd is None:
                self.unpriced[use.model] += sign * use.tokens.total
            else:
                self.cost += sign * to_nano(use.cost_usd)


class _Reading(NamedTuple):
    """A logged turn, with its record and the numbers of the replies that this leaves out as copies."""

    turn: LoggedTurn
    record: TurnRecord
    copies: set[int]


class Ledger:
    def __init__(self, target: Target, harness: str, tariff: Tariff, *, copies: bool) -> None:
        """`copies` says that one session's log may hold another's turns."""
        self.found = Found()
        self._target, self._harness, self._tariff, self._copies = target, harness, tariff, copies
        self._logs = Logs(target.store.db)
        self._trees: dict[str, tuple[str, str]] = {}
        """Each session's root and project."""
        self._unsaved: dict[int, int] = {}
        """The turn of each reply that the store has none for. A dry run keeps them to its end."""
        self._newest = 0

    def save(self, turns: list[LoggedTurn], files: list[LogFile]) -> None:
        """Saves what the store lacks, in one transaction, so that the daemon cannot record a turn in between."""
        target = self._target
        whole = [(turn, record_of(turn, self._harness, self._tariff)) for turn in turns]
        with target.step():
            own = self._without_copies([(turn, record) for turn, record in whole if self._is_kept(record)])
            records = self._lacking(own)
            if not target.dry_run:
                target.store.turns.save_all((target.host, record) for record in records)
                self._logs.save_owners(self._unsaved, self._newest)
                self._logs.save_files(target.host, files)
                self._unsaved, self._newest = {}, 0

    def _is_kept(self, record: TurnRecord) -> bool:
        counts = self.found.counts
        if record.at > self._target.now + FUTURE_MS:
            counts.results["future"] += 1
        elif record.at < self._target.kept_since:
            counts.results[counts.expire(record.at)] += 1
        else:
            return True
        return False

    def _without_copies(self, turns: list[tuple[LoggedTurn, TurnRecord]]) -> list[_Reading]:
        """Returns the turns without the replies that an earlier turn has, and leaves out those that have no other."""
        stored, unsaved = self._logs.owners([key for turn, _ in turns for key in turn.keys]), self._unsaved
        readings = []
        for turn, record in turns:
            own = turn.key
            copies = {at for key, at in turn.keys.items() if (stored.get(key) or unsaved.setdefault(key, own)) != own}
            self._newest = max(self._newest, record.at)
            if len(copies) == turn.replies:
                self.found.counts.results["copied"] += 1
            else:
                own_record = record_of(turn, self._harness, self._tariff, copies) if copies else record
                readings.append(_Reading(turn, own_record, copies))
        return readings

    def _lacking(self, readings: list[_Reading]) -> list[TurnRecord]:
        lacking, store, host = [], self._target.store, self._target.host
        known: dict[str, list[TurnRecord]] = {}
        for session, grouped in groupby(sorted((each.record for each in readings), key=_session), _session):
            spans = [(record.started_at, record.at) for record in grouped]
            known[session] = self._logs.around(host, session, min(spans)[0], max(end for _, end in spans))
        running = {session: span.since for session in known if (span := running_turn(store, host, session))}
        parts: dict[tuple[str, int], tuple[TurnRecord, list[TurnRecord]]] = {}
        for turn, record, copies in readings:
            is_running = record.at > running.get(record.session, record.at)
            result, saved = self._compare(self._in_tree(record), known[record.session])
            self.found.counts.results[result] += 1
            if saved:
                known[record.session].insert(0, saved)
                lacking.append(saved)
                self.found.add(saved, 1)
                if result == "new" and not (is_running or saved.parent):
                    self.found.unseen[saved.session] = saved
            elif result == "metered" and not is_running and (live := _live_record_of(record, known[record.session])):
                own = record_of(without_titles(turn), self._harness, self._tariff, copies | turn.remainders())
                parts.setdefault((live.session, live.started_at), (live, []))[1].append(own)
        return lacking + [mended for live, logged in parts.values() if (mended := self._mend(live, logged))]

    def _mend(self, live: TurnRecord, logged: list[TurnRecord]) -> TurnRecord | None:
        if mended := mend(live, logged):
            self.found.counts.results.update(metered=-len(logged), mended=1)
            self.found.add(live, -1)
            self.found.add(mended, 1)
        return mended

    def _compare(self, record: TurnRecord, known: list[TurnRecord]) -> tuple[Result, TurnRecord | None]:
        """Compares a record with the session's stored ones, and returns the result and what to save."""
        if any(same_work(record, other) for other in known if not (other.from_log or other.imported)):
            return "metered", None
        if old := next((other for other in known if other.from_log and other.started_at == record.started_at), None):
            if _worth(record) <= _worth(old):
                return "present", None
            self.found.add(old, -1)
            return "updated", _with_denials(replace(record, turn=old.turn), old)
        if self._is_copy_of_live(record):
            return "metered", None
        old = next((other for other in known if other.imported and other.turn == record.turn), None)
        return "new", _with_denials(record, old) if old else record

    def _is_copy_of_live(self, record: TurnRecord) -> bool:
        """Whether the daemon recorded this turn under another session, as when a fork outlasts its original's log."""
        if not self._copies:
            return False
        live = self._logs.live_endings(self._target.host, self._harness, record.at - NEAR_MS, record.at + LATE_MS)
        return any(abs(other.started_at - record.started_at) <= NEAR_MS and _alike(other, record) for other in live)

    def _in_tree(self, record: TurnRecord) -> TurnRecord:
        """Gives a subagent's record the root and the project of its parent."""
        root, project = record.parent or record.session, record.project
        if record.parent:
            if record.parent not in self._trees:
                for _, parent in self._target.store.turns.newest(self._target.host, record.parent, 1):
                    self._trees[record.parent] = (parent.root, parent.project)
            root, project = self._trees.get(record.parent, (root, project))
        self._trees[record.session] = (root, project)
        return replace(record, root=root, project=project)


def _session(record: TurnRecord) -> str:
    return record.session


def _live_record_of(logged: TurnRecord, known: list[TurnRecord]) -> TurnRecord | None:
    """Returns the live record that stands for all of a logged turn. None if other live turns may hold a part of it."""

    def overlap(live: TurnRecord) -> int:
        return min(live.at, logged.at) - max(live.started_at, logged.started_at)

    same = [live for live in known if same_work(logged, live) and not (live.from_log or live.imported)]
    same.sort(key=overlap)
    if not same or any(2 * overlap(other) > other.total_ms for other in same[:-1]):
        return None
    return same[-1] if same[-1].incomplete or logged.at <= same[-1].at + NEAR_MS else None


def _worth(record: TurnRecord) -> tuple[int, int, bool, bool, bool]:
    """Ranks two readings of one turn by how much they tell. What was spent stays, even if its log was cut short."""
    return record.tokens.total, record.at, not record.incomplete, record.cost_usd is not None, not record.estimated


def _alike(live: TurnRecord, logged: TurnRecord) -> bool:
    """Whether both can be the same turn. The daemon also counts compactions and broken replies, so it may have more."""
    if live.tokens == logged.tokens:
        return True
    same_steps = (live.project, live.model, live.tool_calls) == (logged.project, logged.model, logged.tool_calls)
    counted_more = live.estimated or sum(use.calls for use in live.models) > live.model_calls
    return same_steps and counted_more and live.tokens.total > logged.tokens.total


def _with_denials(record: TurnRecord, old: TurnRecord) -> TurnRecord:
    """Keeps the denials of dsh-turnkeeper's record, since a log does not tell which guard denied a call."""
    if not old.denials:
        return record
    counts = {name: getattr(old, name) for name in ("blocked", "by_step", "by_retry", "by_slow", "denials")}
    return replace(record, **counts)
