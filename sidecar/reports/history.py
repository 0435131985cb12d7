"""Opens the selected turns and decisions for a report, from the local store or from a team's daemon."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar, cast
from zoneinfo import ZoneInfo

import msgspec

from policies.record import TurnRecord
from sidecar.bus.client import BusError
from sidecar.bus.login import Login
from sidecar.client import ask, joined_login
from sidecar.days import local, moment, now_ms, start_of
from sidecar.encoding import encode_json
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.protocol.frames import MAX_QUERY_BYTES
from sidecar.reports.report_source import ReportSource, signature
from sidecar.reports.selection import describe
from sidecar.settings import load
from sidecar.store import Store
from sidecar.store.decisions import Decision
from sidecar.store.history import FIRST, Listed, Selection
from sidecar.store.turns import Position
from sidecar.terminal import plain

T = TypeVar("T")
DEFAULT_DAYS = 30
WAIT_S = 30.0
ENVELOPE_BYTES = 100


class History:
    """Reads one selection from a `ReportSource`, and explains an empty result."""

    def __init__(self, source: ReportSource, paths: Paths, member: str | None = None) -> None:
        """Reads the source's outline. `member` is this host's login, if the source is a team's daemon."""
        self.source, self._paths, self._outline = source, paths, source.outline()
        self.now, self.operator, self._joined = self._outline.now, self._outline.operator, member is not None
        self.zone = ZoneInfo(self._outline.timezone) if member else source.settings.zone()
        self.member = None if member == self.operator else member
        """The one host whose records can be read, if not all can."""
        self.selection = Selection(host=self.member)

    def last_days(self) -> Selection:
        """Returns the selection, narrowed to today and the days before it that a report covers by default."""
        first = local(self.now, self.zone).date() - timedelta(DEFAULT_DAYS - 1)
        return replace(self.selection, since=start_of(first, self.zone))

    def latest(self, table: Listed, limit: int | None) -> Position:
        """Returns the position after which `limit` rows are left, or `FIRST` if that is all of them."""
        return FIRST if limit is None else self.source.skip_to_latest(table, self.selection, limit)

    def turns(self, after: Position = FIRST) -> Iterator[TurnRecord]:
        return through_pages(self.source.turns, self.selection, after)

    def decisions(self, after: Position = FIRST) -> Iterator[Decision]:
        return through_pages(self.source.decisions, self.selection, after)

    def gaps(self, after: Position) -> tuple[int, int]:
        """Counts the turns with a gap, and the calls that ran unchecked in them, whichever policy was asked for."""
        since = max(self.selection.since or 0, after[0])
        return self.source.gaps(replace(self.selection, since=since, policies=()))

    def why_empty(self, table: Listed) -> str:
        latest = {name: moment(at, self.zone) for name, at in self._outline.latest.items() if at is not None}
        if last := latest.get(table):
            return f"No {table} match: {describe(self.selection, self.zone)}. The latest of all is from {last}."
        if last := latest.get("turns"):
            return f"No decisions yet: no policy has had to act. The latest turn ended at {last}."
        if self._joined:
            return f"The team's daemon has no {table} of this host yet. If there should be some, try `sidecar doctor`."
        return (
            f"No {table} yet in {self.source.store.location}. Run `sidecar setup`, then use your agent. "
            "If you have, try `sidecar doctor`, and check that the daemon uses this store."
        )

    def warnings(self) -> list[str]:
        """Lists what keeps the sidecar from guarding or metering now, or from doing what this host's file says."""
        if not (self._joined and self._paths.settings.exists()):
            return self._outline.warnings
        ignored = f"{self._paths.settings} has no effect: this host has joined a team, whose daemon has the settings."
        return [*self._outline.warnings, ignored]


def through_pages(
    read: Callable[[Selection, Position], list[tuple[Position, T]]], selection: Selection, after: Position = FIRST
) -> Iterator[T]:
    while page := read(selection, after):
        yield from (row for _, row in page)
        after = page[-1][0]


@contextmanager
def open_history(paths: Paths) -> Iterator[History]:
    if login := joined_login(paths):
        yield History(cast(ReportSource, TeamSource(login)), paths, login.username)
    else:
        with open_own_history(paths) as history:
            yield history


@contextmanager
def open_own_history(paths: Paths) -> Iterator[History]:
    """Opens the history in the store that this machine's settings name."""
    settings = load(paths)
    with Store.open_for(settings, paths) as store:
        try:
            yield History(ReportSource(store, settings, now_ms()), paths)
        except msgspec.DecodeError as error:
            raise SidecarError(f"{store.location}: a record is damaged ({error}); restore a backup") from None


class TeamSource:
    """Stands in for `ReportSource`: each of its `QUESTIONS` is put to the daemon."""

    def __init__(self, login: Login) -> None:
        self._login = login

    def __getattr__(self, question: str) -> Callable[..., Any]:
        _, _, answer = signature(question)
        return lambda *arguments: msgspec.json.decode(encode_json(self._ask(question, arguments)), type=answer)

    def _ask(self, question: str, arguments: tuple[object, ...]) -> Any:
        args = {"question": question, "arguments": arguments}
        if len(encode_json(args)) > MAX_QUERY_BYTES - ENVELOPE_BYTES:
            raise SidecarError("the filters name too many subagents or folders; run this on the daemon's machine")
        try:
            return asyncio.run(ask(self._login, "books", args, WAIT_S))
        except BusError as error:
            raise SidecarError(
                f"{error}. This host has joined a team, whose daemon holds its records; "
                "`sidecar doctor` says what to do."
            ) from None
        except SidecarError as error:
            raise SidecarError(plain(str(error))) from None
