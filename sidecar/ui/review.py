"""Answers the calls that read the ledger: what `sidecar summary` and `report` show, and one prompt's timeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from sidecar.days import from_iso, local
from sidecar.errors import SidecarError
from sidecar.host.workspace.checkpoints.choice import of_prompt
from sidecar.paths import locate
from sidecar.protocol import wire
from sidecar.protocol.recap import Recap
from sidecar.reports import sections
from sidecar.reports.history import History, open_history
from sidecar.reports.recap import without_undone
from sidecar.reports.selection import Filters, select
from sidecar.reports.summary import figures, summarise
from sidecar.settings import load
from sidecar.store.totals import Totals
from sidecar.store.turns import turn_fields

Count = Annotated[int, Meta(ge=0, le=10**9)]


class Period(Struct):
    """The filters in a view's address. Times are as `--since` takes them, and names are exact."""

    since: str | None = None
    until: str | None = None
    project: str | None = None
    harness: str | None = None
    model: str | None = None


class SummaryArgs(Period):
    skip: Count = 0
    """Leaves this many of the latest prompts out of the list."""


class PromptArgs(Struct):
    host: str
    session: wire.Name
    prompt: Count


@contextmanager
def _selected(config: Path | None, period: Period) -> Iterator[History]:
    with open_history(locate(config)) as history:
        filters = Filters(period.since, period.until, host=history.member, harness=period.harness, model=period.model)
        selection = select(filters, history.source, history.zone, history.now)
        history.selection = replace(selection, projects=() if period.project is None else (period.project,))
        yield history


def summary(config: Path | None, args: SummaryArgs) -> Recap:
    with _selected(config, args) as history:
        recap = history.source.recap(history.selection, args.skip)
    paths = locate(config)
    recap.needs = without_undone(recap.needs, paths.data, load(paths).checkpoints)
    return recap


def prompt(config: Path | None, args: PromptArgs) -> dict[str, Any]:
    paths = locate(config)
    with open_history(paths) as history:
        timeline, zone = history.source.timeline(args.host, args.session, args.prompt), history.zone
    if timeline is None:
        raise SidecarError("the ledger has no such prompt. It may be older than the store keeps records")
    line, spans, limits = timeline.line, timeline.spans, load(paths).checkpoints
    return {
        "line": line,
        "needs": without_undone(timeline.needs, paths.data, limits),
        "turns": [turn_fields(turn) for turn in timeline.turns],
        "decisions": timeline.decisions,
        "omitted": timeline.omitted,
        "timezone": str(zone),
        "checkpoints": [
            {"store": each.store.folder.name, "id": each.id}
            for each in of_prompt(paths.data, limits, line.session, spans, from_iso(line.started_at))
        ],
    }


def spending(config: Path | None, args: Period) -> dict[str, Any]:
    with _selected(config, args) as history:
        if args.since is None and args.until is None:
            history.selection = history.last_days()
        sums, chosen, zone = summarise(history), history.selection, history.zone
        last = min(history.now, chosen.until - 1) if chosen.until else history.now
        groups = {kind: rows for kind, rows in sums.groups.items() if kind in ("project", "model", "harness")}
        return {
            "first": local(chosen.since, zone).date() if chosen.since else None,
            "last": local(last, zone).date(),
            "total": _row("", sums.total),
            "day": [_row(*each) for each in sums.days.items()],
        } | {kind: [_row(*each) for each in rows.items()] for kind, rows in groups.items()}


def _row(name: str, totals: Totals) -> dict[str, Any]:
    """Returns a line of `report --json`, with its cost and tokens as the report's tables mark them."""
    return figures(totals) | {"name": name, "cost": sections.cost(totals), "tokens": sections.tokens(totals)}
