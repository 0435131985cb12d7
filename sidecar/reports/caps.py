"""Works out how much of each spend cap is used, from the same figures that the spend policy judges by."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import msgspec

from policies import spend
from policies.traits import Traits
from policies.units import to_usd
from sidecar.days import local, start_of
from sidecar.engine.logged_spend import read_logged_spend
from sidecar.engine.state import SessionState
from sidecar.harnesses import TRAITS
from sidecar.settings import Settings
from sidecar.store import Store
from sidecar.store.history import Selection
from sidecar.store.keys import ENGINE, GLOBAL, prompt_key, split_key, state_key

POLICY = spend.POLICIES["global"]
DEFAULT_HARNESS = next(iter(TRAITS))
ACROSS_PREFIXES = ("global", "host")
"""The scopes of the caps on which all the daemons of one database count."""


class CapUse(msgspec.Struct, rename="camel"):
    cap: str
    limit_usd: Decimal
    spent_usd: Decimal = Decimal(0)
    period: str | None = None
    session: str | None = None
    project: str | None = None
    unpriced_model: str | None = None
    host: str | None = None
    overridden: bool = False
    """The limit is an override's."""
    estimated: bool = False

    @property
    def percent(self) -> int:
        return int(self.spent_usd * 100 / self.limit_usd)


class Place(NamedTuple):
    """The host, harness and project of some work, which decide its settings."""

    host: str
    harness: str
    project: str
    session: str = ""
    prompt: int = 0
    job_settings: str = ""


def cap_uses(store: Store, settings: Settings, selection: Selection, now: int) -> list[CapUse]:
    """Returns each cap's use as of now, whatever times are selected. Under a cap, the biggest spender comes first.

    A job's cap is left out: it ends with its command, which reports on it.
    """
    if not (settings.overrides or any(cap.limit(settings.table(POLICY)) for cap in spend.CAPS)):
        return []
    reader = _Reader(store, settings, selection, now)
    return [use for cap in spend.CAPS if cap.scope != "job" for use in reader.uses(cap)]


class _Reader:
    def __init__(self, store: Store, settings: Settings, selection: Selection, now: int) -> None:
        today = local(now, settings.zone()).date()
        day, midnight = today.isoformat(), start_of(today, settings.zone())
        self._logged = read_logged_spend(store, settings.zone(), now)
        self._state, self._settings, self._selection, self._day = store.state, settings, selection, day
        self._midnight = midnight
        self._asked = Place(
            selection.host or settings.broker.username,
            selection.harness or DEFAULT_HARNESS,
            selection.projects[0] if selection.projects else "",
        )
        self._active = list(self._roots(midnight))

    def uses(self, cap: spend.Cap) -> list[CapUse]:
        found: dict[tuple[str, Decimal], CapUse] = {}
        for key, place in self._spenders(cap):
            if (use := self._unused(cap, place)) and (key, use.limit_usd) not in found:
                rows = self._state.everywhere(key) if cap.scope in ACROSS_PREFIXES else [self._state.row(key)]
                tallies = [row.get(POLICY.name, spend.State).tally(cap, self._day) for row in rows]
                logged = self._logged.sums[cap.log_key(place.host, place.project, place.session, self._day)]
                use.spent_usd = to_usd(logged + sum(tally.spent for tally in tallies))
                use.estimated = any(tally.estimated for tally in tallies)
                use.unpriced_model = max(tally.unpriced for tally in tallies) or None
                if use.spent_usd or use.unpriced_model:
                    use.host = None if cap.scope == "global" else place.host
                    use.project = None if cap.scope in ("global", "host") else place.project
                    use.session = place.session if cap.scope in ("prompt", "tree") else None
                    found[key, use.limit_usd] = use
        if not found and (use := self._unused(cap, self._asked)):
            return [use]
        return sorted(found.values(), key=lambda use: -use.spent_usd)

    def _unused(self, cap: spend.Cap, place: Place) -> CapUse | None:
        """Returns the cap as it holds in a place, with nothing spent, or None if it does not hold there."""
        traits = TRAITS.get(place.harness) or Traits(place.harness)
        job = msgspec.json.decode(place.job_settings) if place.job_settings and not cap.shared else None
        settings = self._settings.resolve(place.host, traits, place.project, job)
        table = settings.table(POLICY)
        if not (table.enabled and cap.limit(table)):
            return None
        overridden = f"{POLICY.table_name}.{cap.key}" in settings.overridden
        return CapUse(cap.key, to_usd(cap.limit(table)), period=cap.tally_key(self._day) or None, overridden=overridden)

    def _spenders(self, cap: spend.Cap) -> Iterator[tuple[str, Place]]:
        """Yields the state keys that count towards a cap, once for each place that spends, since limits may differ."""
        selection = self._selection
        if cap.scope == "global":
            yield from ((GLOBAL, place) for place in (self._asked, *self._active))
        elif cap.scope in ("prompt", "tree"):
            for place in self._roots(0, selection.sessions) if selection.sessions else self._active:
                tree = state_key("tree", place.host, place.session)
                yield tree if cap.scope == "tree" else prompt_key(place.host, place.session, place.prompt), place
        else:
            states = [self._state, *(self._state.elsewhere() if cap.scope in ACROSS_PREFIXES else ())]
            since = 0 if cap.period == "month" else self._midnight
            keys = {key for state in states for key in state.keys(cap.scope, since)}
            for host, project in self._logged.places(since):
                keys.add(split_key(state_key(cap.scope, host, project if cap.scope == "project" else "")))
            for key, host, name in sorted(keys):
                idle = self._asked._replace(host=host, project=name if cap.scope == "project" else self._asked.project)
                if self._is_selected(idle):
                    places = [p for p in self._active if p.host == host and (cap.scope == "host" or p.project == name)]
                    yield from ((key, place) for place in places or [idle])

    def _roots(self, touched_since: int, among: tuple[str, ...] = ()) -> Iterator[Place]:
        for _, host, name in self._state.keys("tree", touched_since):
            if self._selection.host in (None, host) and (not among or name in among):
                root = self._state.row(state_key("session", host, name)).get(ENGINE, SessionState)
                place = Place(host, root.harness or DEFAULT_HARNESS, root.project, name, root.prompt, root.job_settings)
                if self._is_selected(place):
                    yield place

    def _is_selected(self, place: Place) -> bool:
        selection = self._selection
        in_project = not selection.projects or place.project in selection.projects
        return in_project and selection.host in (None, place.host) and selection.harness in (None, place.harness)
