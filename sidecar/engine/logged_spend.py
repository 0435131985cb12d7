"""Adds up the spending that only the harnesses' logs told of, so that the caps count it beside their own tallies."""

from collections import Counter, deque
from collections.abc import Iterable
from datetime import tzinfo
from typing import NamedTuple

from policies.facts import DAY_MS, Night
from sidecar.days import Days
from sidecar.engine.state import SessionState
from sidecar.store import Store
from sidecar.store.facts import caps_counting
from sidecar.store.keys import ENGINE, state_key
from sidecar.store.logs import FoundCost, Logs
from sidecar.store.night import read_night

COUNTED_MS = 32 * DAY_MS
"""It covers the longest month."""
REQUESTS_KEPT = 4096


class Span(NamedTuple):
    """Some time in which a session's bridge reported its work."""

    host: str
    session: str
    since: int
    until: int


class LoggedSpend:
    """The costs that the ledger has from logs. They are never written to a tally, so none can count twice.

    A turn's events may still come after its log was read, as from a spool. The tallies then take the turn over.
    """

    def __init__(self, found: Iterable[FoundCost] = (), zone: tzinfo | None = None, night: Night | None = None) -> None:
        self.sums: Counter[str] = Counter()
        """For `Facts.spent_in_logs`."""
        self.turns: dict[tuple[str, str], list[tuple[FoundCost, list[str]]]] = {}
        """By host and session, each with the keys of `sums` that it counts under."""
        self.reported: deque[Span] = deque(maxlen=REQUESTS_KEPT)
        """What was lately given to `withdraw`."""
        if zone:
            days = Days(zone)
            for turn in found:
                keys = caps_counting(turn, days.of(turn.at))
                if night and night.since <= turn.at and turn.started < night.until:
                    keys.append(night.log_key)
                self.turns.setdefault((turn.host, turn.session), []).append((turn, keys))
                self.sums.update(dict.fromkeys(keys, turn.cost))

    def places(self, since: int) -> set[tuple[str, str]]:
        """Returns each host and project that has such a turn since a time."""
        return {(turn.host, turn.project) for turns in self.turns.values() for turn, _ in turns if turn.at >= since}

    def withdraw(self, span: Span) -> None:
        """Stops counting the turns that overlap the span."""
        self.reported.append(span)
        if turns := self.turns.get(span[:2]):
            for turn, keys in [each for each in turns if each[0].started <= span.until and span.since < each[0].at]:
                turns.remove((turn, keys))
                self.sums.subtract(dict.fromkeys(keys, turn.cost))


def read_logged_spend(store: Store, zone: tzinfo, now: int) -> LoggedSpend:
    logged = LoggedSpend(Logs(store.db).found_costs(now - COUNTED_MS), zone, read_night(store.state))
    for host, session, _ in store.running.all():
        if (host, session) in logged.turns and (span := running_turn(store, host, session)):
            logged.withdraw(span)
    return logged


def running_turn(store: Store, host: str, session: str) -> Span | None:
    """Returns the time that the session's running turn has taken so far, or None if no bridge is reporting one."""
    state = store.state.row(state_key("session", host, session)).get(ENGINE, SessionState)
    return Span(host, session, state.turn_at, state.at) if state.running and state.bridge else None
