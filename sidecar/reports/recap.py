"""Builds the summary of a night, or of any stretch of time, from the store. It needs no daemon."""

from collections.abc import Sequence
from datetime import tzinfo
from decimal import Decimal
from typing import get_args

from policies import night as policy
from policies.facts import DAY_MS, NIGHT_IN_LOGS
from sidecar.days import iso
from sidecar.engine.logged_spend import read_logged_spend
from sidecar.protocol.recap import NeedKind, NightNow, PromptDone, Recap, Total
from sidecar.reports.needs import needs_of
from sidecar.reports.night import night_now
from sidecar.reports.prompts import RUNNING, read_prompts
from sidecar.store import Store
from sidecar.store.history import Selection
from sidecar.store.keys import GLOBAL
from sidecar.store.night import read_night

LISTED = 200
"""Prompts, and needs. The total counts all."""


def read_recap(
    store: Store, zone: tzinfo, now: int, since: int | None = None, host: str | None = None, *, of_night: bool = False
) -> Recap:
    """Sums up from `since`, or else a night that runs or has ended in the last day, or else the last 24 hours.

    `of_night` takes the latest night however old it is.
    """
    night, latest = read_night(store.state), _latest_night(store, zone, now)
    of_night = of_night or (since is None and latest is not None and night.until > now - DAY_MS)
    since = night.since if of_night else now - DAY_MS if since is None else since
    until = night.until if of_night and not night.runs_at(now) else None
    prompts = read_prompts(store, Selection(since, until, host=host), now)
    needs = [need for prompt in prompts for need in needs_of(prompt, store, latest)]
    needs.sort(key=lambda need: get_args(NeedKind).index(need.kind))
    lines = [prompt.line() for prompt in prompts]
    total = total_of(lines, since, until or now)
    return Recap(needs[:LISTED], lines[-LISTED:], total, latest if of_night else None, str(zone))


def _latest_night(store: Store, zone: tzinfo, now: int) -> NightNow | None:
    state = store.state.row(GLOBAL).get(policy.POLICY.name, policy.State)
    return night_now(read_night(store.state), state, read_logged_spend(store, zone, now).sums[NIGHT_IN_LOGS], now)


def total_of(lines: Sequence[PromptDone], since: int, until: int) -> Total:
    shares = [line.week_percent for line in lines if line.week_percent is not None]
    return Total(
        since=iso(since),
        until=iso(until),
        prompts=len(lines),
        finished=sum(line.outcome.startswith("finished") for line in lines),
        running=sum(line.ending in RUNNING for line in lines),
        worked_ms=sum(line.worked_ms for line in lines),
        waited_ms=sum(line.waited_ms for line in lines),
        cost_usd=sum((line.cost_usd for line in lines), Decimal(0)),
        tokens=sum(line.tokens for line in lines),
        week_percent=round(sum(shares), 2) if shares else None,
        changed_files=sum(line.changed_files or 0 for line in lines),
        estimated=any(line.estimated for line in lines),
        unpriced=any(line.unpriced for line in lines),
        incomplete=any(line.incomplete for line in lines),
    )
