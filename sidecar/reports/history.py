"""Reads the selected turns and decisions from the store, whether or not the daemon runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from policies import meter
from policies.record import TurnRecord
from sidecar.days import now_ms
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.reports.selection import describe
from sidecar.reports.words import moment
from sidecar.settings import Settings, load
from sidecar.store import Store
from sidecar.store.decisions import Decision
from sidecar.store.history import FIRST, Listed, Selection
from sidecar.store.pause import read_pause
from sidecar.store.turns import Position


class History:
    """A store, a selection from it, and what a report needs to put that into words."""

    def __init__(self, store: Store, paths: Paths, settings: Settings, now: int) -> None:
        self.store, self.paths, self.settings, self.now = store, paths, settings, now
        self.zone = settings.zone()
        self.selection = Selection()

    def latest(self, table: Listed, limit: int | None) -> Position:
        """The last row to skip so that `limit` are left. `FIRST` if that is all of them."""
        return FIRST if limit is None else self.store.history.skip_to_latest(table, self.selection, limit)

    def turns(self, after: Position = FIRST) -> Iterator[TurnRecord]:
        return self.store.history.turns(self.selection, after)

    def decisions(self, after: Position = FIRST) -> Iterator[Decision]:
        return self.store.history.decisions(self.selection, after)

    def gaps(self, after: Position) -> tuple[int, int]:
        """How many turns had a gap, and how many calls ran unchecked in them, whichever policy was asked for."""
        since = max(self.selection.since or 0, after[0])
        return self.store.history.gaps(replace(self.selection, since=since, policies=()))

    def why_empty(self, table: Listed) -> str:
        def latest(of: Listed) -> str | None:
            at = self.store.history.latest_time(of)
            return None if at is None else moment(at, self.zone)

        if last := latest(table):
            return f"No {table} match: {describe(self.selection, self.zone)}. The latest of all is from {last}."
        if last := latest("turns"):
            return f"No decisions yet: no policy has had to act. The latest turn ended at {last}."
        return (
            f"No {table} yet in {self.paths.store}. Run `sidecar install` and `sidecar run`, then use dsh. "
            "If you have, try `sidecar doctor`. A team's store is on the daemon's machine: run this there."
        )

    def warnings(self) -> list[str]:
        """What keeps the sidecar from guarding or metering right now."""
        pause, found = read_pause(self.store.state), []
        if pause.holds(self.now):
            until = f" until {moment(pause.until, self.zone)}" if pause.until else ""
            found.append(f"Guarding is paused{until}; metering goes on. `sidecar resume` ends the pause.")
        if self.settings.mode == "observe":
            found.append('Only observing (mode = "observe"): decisions are recorded, and none is enforced.')
        if not self.settings.table(meter.POLICY).enabled:
            found.append("The meter is off ([meter] enabled = false): new turns are not recorded.")
        return found


@contextmanager
def open_history(paths: Paths) -> Iterator[History]:
    settings = load(paths)
    with Store.open_to_read(paths.store) as store:
        try:
            yield History(store, paths, settings, now_ms())
        except msgspec.DecodeError as error:
            raise SidecarError(f"{paths.store}: a record is damaged ({error}); restore a backup") from None
