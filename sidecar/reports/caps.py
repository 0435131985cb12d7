"""How much of each spend cap is used, from the very tallies that `[spend]` judges by."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec import Struct

from policies import spend
from policies.units import to_usd
from sidecar.days import start_of
from sidecar.engine.sessions import SessionState
from sidecar.reports.history import History
from sidecar.reports.words import local
from sidecar.store.keys import ENGINE, GLOBAL, prompt_key, state_key

POLICY = spend.POLICIES["global"]


class CapUse(Struct, rename="camel"):
    cap: str
    limit_usd: Decimal
    spent_usd: Decimal = Decimal(0)
    period: str | None = None
    session: str | None = None
    project: str | None = None
    unpriced_model: str | None = None

    @property
    def percent(self) -> int:
        return int(self.spent_usd * 100 / self.limit_usd)


def cap_uses(history: History) -> list[CapUse]:
    """As of now, whatever times are selected. Under each cap, those who have spent most come first."""
    settings, day = history.settings.table(POLICY), local(history.now, history.zone).date().isoformat()
    uses: list[CapUse] = []
    for cap in spend.CAPS:
        if not (settings.enabled and cap.limit(settings)):
            continue
        limit, period, found = to_usd(cap.limit(settings)), cap.tally_key(day) or None, []
        for key, session, project in _spenders(history, cap):
            tally = history.store.state.row(key).get(POLICY.name, spend.State).tally(cap, day)
            if tally.spent or tally.unpriced:
                spent = to_usd(tally.spent)
                found.append(CapUse(cap.key, limit, spent, period, session, project, tally.unpriced or None))
        uses += sorted(found, key=lambda use: -use.spent_usd) or [CapUse(cap.key, limit, period=period)]
    return uses


def _spenders(history: History, cap: spend.Cap) -> Iterator[tuple[str, str | None, str | None]]:
    """The keys of their state, each with its session and project."""
    if cap.scope == "global":
        yield GLOBAL, None, None
        return
    state, selection = history.store.state, history.selection
    by_session = selection.sessions and cap.scope != "project"
    since = 0 if by_session else start_of(local(history.now, history.zone).date(), history.zone)
    for key, host, name in state.keys("project" if cap.scope == "project" else "tree", since):
        if cap.scope == "project":
            if not selection.projects or name in selection.projects:
                yield key, None, name
        elif not by_session or name in selection.sessions:
            root = state.row(state_key("session", host, name)).get(ENGINE, SessionState)
            if not selection.projects or root.project in selection.projects:
                prompt = prompt_key(host, name, root.prompt)
                yield prompt if cap.scope == "prompt" else key, name, root.project
