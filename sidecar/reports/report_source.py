"""Answers a report's questions from the store, under the settings in force.

A command does that itself. For a host that has joined a team the daemon does it, and shows only that host's records.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, get_type_hints

from policies import meter
from policies.events import PERSON
from policies.record import TurnRecord
from sidecar.days import moment
from sidecar.encoding import encode_json
from sidecar.engine.calls import ON_FAILURE
from sidecar.engine.windows import HostState
from sidecar.errors import SidecarError
from sidecar.harnesses import TRAITS
from sidecar.protocol.live import WindowNow
from sidecar.protocol.recap import Recap
from sidecar.reports.caps import DEFAULT_HARNESS, CapUse, cap_uses
from sidecar.reports.recap import read_recap
from sidecar.reports.timeline import Timeline, read_timeline
from sidecar.reports.windows import windows_now
from sidecar.settings import Settings
from sidecar.store import Store
from sidecar.store.decisions import Decision
from sidecar.store.history import Listed, Selection
from sidecar.store.keys import ENGINE
from sidecar.store.pause import read_pause
from sidecar.store.sums import Summed
from sidecar.store.totals import Count
from sidecar.store.turns import Position

T = TypeVar("T")

PAGE_BYTES = 256 << 10
"""Of a page that crosses a broker. It always holds one row at least."""
QUESTIONS = (
    "outline",
    "sessions_starting",
    "with_subagents",
    "projects",
    "policies_named",
    "skip_to_latest",
    "turns",
    "decisions",
    "count_decisions",
    "gaps",
    "summed",
    "caps",
    "windows",
    "recap",
    "timeline",
)
"""The methods that a host may call through the daemon."""


class Outline(NamedTuple):
    """The facts that every report reads first."""

    timezone: str
    now: int
    operator: str
    """The daemon's own login, which is the host of every session on a single machine."""
    latest: dict[Listed, int | None]
    """The time of each table's latest row."""
    warnings: list[str]
    """What keeps the sidecar from guarding or metering right now."""


class ReportSource:
    def __init__(
        self, store: Store, settings: Settings, now: int, host: str | None = None, *, over_bus: bool = False
    ) -> None:
        """Limits the answers to `host`, if one is given. `over_bus` keeps pages small enough for a broker."""
        self.store, self.settings, self._now, self._host, self._over_bus = store, settings, now, host, over_bus

    def outline(self) -> Outline:
        tables: tuple[Listed, ...] = ("turns", "decisions")
        latest = {table: self.store.history.latest_time(table, self._host) for table in tables}
        return Outline(str(self.settings.zone()), self._now, self.settings.broker.username, latest, self._warnings())

    def sessions_starting(self, start: str, limit: int) -> set[str]:
        return self.store.history.sessions_starting(start, limit, self._host)

    def with_subagents(self, session: str) -> tuple[str, ...]:
        return self.store.turns.with_subagents(session, self._host)

    def projects(self) -> list[str]:
        return self.store.history.projects(self._host)

    def policies_named(self, name: str) -> tuple[str, ...]:
        """Returns the policies that have this name, or whose settings table has it."""
        policies = self.settings.policies
        if named := [policy.name for policy in policies if name in (policy.name, policy.table_name)]:
            return tuple(dict.fromkeys(named))
        # A plugin that was since removed has left its decisions behind.
        if name in (ON_FAILURE, PERSON) or self.store.decisions.has_policy(name, self._host):
            return (name,)
        known = {word for policy in policies for word in (policy.name, policy.table_name)} | {ON_FAILURE, PERSON}
        raise SidecarError(f"--policy {name!r} is not a policy; use one of {', '.join(sorted(known))}")

    def skip_to_latest(self, table: Listed, selection: Selection, limit: int) -> Position:
        return self.store.history.skip_to_latest(table, self._own(selection), limit)

    def turns(self, selection: Selection, after: Position) -> list[tuple[Position, TurnRecord]]:
        """Returns the next page of turns, oldest first. It is empty after the last."""
        return self._trimmed(self.store.history.page_of_turns(self._own(selection), after))

    def decisions(self, selection: Selection, after: Position) -> list[tuple[Position, Decision]]:
        return self._trimmed(self.store.history.page_of_decisions(self._own(selection), after))

    def count_decisions(self, selection: Selection) -> list[Count]:
        return self.store.history.count_decisions(self._own(selection))

    def gaps(self, selection: Selection) -> tuple[int, int]:
        return self.store.history.gaps(self._own(selection))

    def summed(self, since: int, until: int, selection: Selection) -> Summed:
        return self.store.history.summed(since, until, self._own(selection), self.settings.zone())

    def caps(self, selection: Selection) -> list[CapUse]:
        return cap_uses(self.store, self.settings, self._own(selection), self._now)

    def windows(self, selection: Selection) -> list[WindowNow]:
        """Returns the usage windows as they are now, whatever times are selected."""
        selection, state = self._own(selection), self.store.state
        return [
            window
            for key, host, _ in state.keys("host")
            if selection.host in (None, host)
            for window in windows_now(host, state.row(key).get(ENGINE, HostState), self.settings, self._now)
            if selection.harness in (None, window.harness)
        ]

    def recap(self, selection: Selection, skip: int) -> Recap:
        return read_recap(self.store, self.settings.zone(), self._now, self._own(selection), skip)

    def timeline(self, host: str, session: str, prompt: int) -> Timeline | None:
        self._own(Selection(host=host))
        return read_timeline(self.store, self._now, host, session, prompt)

    def _own(self, selection: Selection) -> Selection:
        if self._host is None:
            return selection
        if selection.host not in (None, self._host):
            raise SidecarError(f"this host is {self._host}, and sees only its own; run this on the daemon's machine")
        return replace(selection, host=self._host)

    def _trimmed(self, page: list[T]) -> list[T]:
        size = 0
        for count, row in enumerate(page if self._over_bus else (), 1):
            if (size := size + len(encode_json(row))) >= PAGE_BYTES:
                return page[:count]
        return page

    def _warnings(self) -> list[str]:
        settings = self.settings.resolve(self._host or self.settings.broker.username, TRAITS[DEFAULT_HARNESS], "")
        pause, found = read_pause(self.store.state), []
        if pause.holds(self._now):
            until = f" until {moment(pause.until, settings.zone())}" if pause.until else ""
            caps = "Spend caps still hold." if pause.keep_caps else "Spend caps are lifted too."
            where = " on the daemon's machine" if self._host else ""
            found.append(f"Guarding is paused{until}; metering goes on. {caps} `sidecar resume`{where} ends the pause.")
        if settings.mode == "observe":
            found.append('Only observing (mode = "observe"): decisions are recorded, and none is enforced.')
        if not settings.table(meter.POLICY).enabled:
            found.append("The meter is off ([meter] enabled = false): new turns are not recorded.")
        return found


def signature(question: str) -> tuple[Callable[..., Any], Any, Any]:
    """Returns the method for one of `QUESTIONS`, the type of a tuple of its arguments, and the type of its answer."""
    if question not in QUESTIONS:
        raise SidecarError("this daemon does not know that question; it may be older than this command")
    method = getattr(ReportSource, question)
    hints = get_type_hints(method)
    answer = hints.pop("return")
    return method, tuple.__class_getitem__(tuple(hints.values())), answer
