"""Builds the summary of a night, or of any stretch of time, from the store. It needs no daemon."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import tzinfo
from decimal import Decimal
from pathlib import Path
from typing import get_args

from policies import night as policy
from policies.facts import DAY_MS
from sidecar.days import iso
from sidecar.engine.logged_spend import read_logged_spend
from sidecar.errors import SidecarError
from sidecar.host.workspace.checkpoints import review
from sidecar.host.workspace.checkpoints.undo import undone
from sidecar.protocol.checkpoints import CheckpointSettings
from sidecar.protocol.recap import Need, NeedKind, PromptDone, Recap, Total
from sidecar.reports.needs import needs_of
from sidecar.reports.night import night_now
from sidecar.reports.prompts import RUNNING, read_prompts
from sidecar.store import Store
from sidecar.store.history import Selection
from sidecar.store.keys import GLOBAL
from sidecar.store.night import read_night

LISTED = 200
"""Prompts, and needs. The total counts all."""
EVERYTHING = Selection()


def read_recap(store: Store, zone: tzinfo, now: int, selection: Selection = EVERYTHING, skip: int = 0) -> Recap:
    """Sums up the selected time, or else the latest night, or else the last 24 hours.

    A night that ended over a day ago is taken only if no agent has worked in those hours. `skip` leaves that many of
    the latest prompts out of the list.
    """
    if selection.since is not None or selection.until is not None:
        return _read(store, zone, now, selection, skip)
    night = read_night(store.state)
    if night.until <= now - DAY_MS:
        day = _read(store, zone, now, replace(selection, since=now - DAY_MS), skip)
        if day.prompts or not night.since:
            return day
    return read_nights_recap(store, zone, now, selection, skip)


def read_nights_recap(store: Store, zone: tzinfo, now: int, selection: Selection = EVERYTHING, skip: int = 0) -> Recap:
    night = read_night(store.state)
    selection = replace(selection, since=night.since, until=None if night.runs_at(now) else night.until)
    recap = _read(store, zone, now, selection, skip)
    state = store.state.row(GLOBAL).get(policy.POLICY.name, policy.State)
    recap.night = night_now(night, state, read_logged_spend(store, zone, now).sums[night.log_key], now)
    return recap


def _read(store: Store, zone: tzinfo, now: int, selection: Selection, skip: int) -> Recap:
    prompts, night_runs = read_prompts(store, selection, now), read_night(store.state).runs_at(now)
    needs = [need for prompt in prompts for need in needs_of(prompt, store, night_runs=night_runs)]
    needs.sort(key=lambda need: get_args(NeedKind).index(need.kind))
    lines = [prompt.line() for prompt in prompts]
    total = total_of(lines, selection.since or 0, selection.until or now)
    return Recap(needs[:LISTED], lines[: -skip or None][-LISTED:], total, None, str(zone))


def without_undone(needs: list[Need], data: Path, limits: CheckpointSettings) -> list[Need]:
    """Leaves out the damage that was undone, as far as this machine's checkpoints in `data` tell."""

    def was_undone(prompt: str) -> bool:
        with suppress(SidecarError, OSError):
            return bool((found := review.find(data, "/", prompt, limits)) and undone(found.records))
        return False

    return [need for need in needs if not (need.undo and was_undone(need.undo))]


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
