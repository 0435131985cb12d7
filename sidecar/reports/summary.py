"""Sums up the selected turns: whole days from the stored sums, and what is left from the records."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from decimal import Decimal
from itertools import islice
from typing import Any, get_args

from msgspec import Struct, to_builtins

from policies.record import TurnRecord
from policies.units import to_usd
from sidecar.days import Days
from sidecar.protocol.live import WindowNow
from sidecar.reports.caps import CapUse
from sidecar.reports.history import History, through_pages
from sidecar.store.history import Selection
from sidecar.store.sums import Summed, whole_days
from sidecar.store.totals import (
    NOTHING,
    Group,
    Longest,
    Totals,
    alike,
    denials_of,
    groups_of,
    keep_longest,
    longest_of,
    total_of,
    totals_of,
)

GROUPS: tuple[Group, ...] = get_args(Group)
ACTS = {
    "deny": "denied",
    "notice": "warned",
    "stop": "stopped",
    "followup": "continued",
    "hold": "held",
    "retry": "resumed",
    "grant": "granted",
}
OF_WHOLE_TURNS = (
    "totalMs",
    "modelMs",
    "toolMs",
    "otherMs",
    "toolCalls",
    "blocked",
    "gapTurns",
    "unchecked",
    "failedTurns",
    "changedFiles",
    "weekPercent",
)
"""The figures that cannot be split between models."""
END_OF_TIME = 2**53
BATCH = 2000
"""Records that are summed at once."""


class Acts(Struct):
    policy: str
    observed: bool
    """These are what the policy would have done."""
    denied: int = 0
    warned: int = 0
    stopped: int = 0
    continued: int = 0
    held: int = 0
    resumed: int = 0
    granted: int = 0


@dataclass
class Summary:
    total: Totals
    days: dict[str, Totals]
    """Oldest first."""
    groups: dict[Group, dict[str, Totals]]
    """Dearest first, but the most frequent cause of failure first."""
    policies: list[Acts]
    tools: list[Longest]
    caps: list[CapUse]
    windows: list[WindowNow]
    zone: tzinfo


@dataclass
class _Tally:
    """Accumulates sums, in memory that does not grow with the number of turns."""

    days: dict[str, Totals] = field(default_factory=dict)
    groups: dict[Group, dict[str, Totals]] = field(default_factory=lambda: {group: {} for group in GROUPS})
    acts: dict[tuple[str, bool], Acts] = field(default_factory=dict)
    longest: dict[str, Longest] = field(default_factory=dict)

    def add(self, summed: Summed) -> None:
        for day, totals in summed.days:
            self.days[day] = self.days.get(day, NOTHING).plus(totals)
        for group, name, totals in summed.groups:
            self.groups[group][name] = self.groups[group].get(name, NOTHING).plus(totals)
        for policy, command, observed, times in summed.counts:
            row = self.acts.setdefault((policy, observed), Acts(policy, observed))
            setattr(row, ACTS[command], getattr(row, ACTS[command]) + times)
        keep_longest(self.longest, summed.longest)

    def add_records(self, history: History, selection: Selection) -> None:
        days, turns = Days(history.zone), through_pages(history.source.turns, selection)
        while batch := list(islice(turns, BATCH)):
            self.add(_summed(batch, days))
        self.add(Summed([], [], history.source.count_decisions(selection), []))


def _summed(turns: list[TurnRecord], days: Days) -> Summed:
    by_day: defaultdict[str, list[Totals]] = defaultdict(list)
    by_group: defaultdict[tuple[Group, str], list[Totals]] = defaultdict(list)
    for day, lot in alike(turns, days.of):
        totals = totals_of(lot)
        by_day[day].append(totals)
        for group, name, part in groups_of(lot, totals):
            by_group[group, name].append(part)
    return Summed(
        [(day, total_of(parts)) for day, parts in by_day.items()],
        [(group, name, total_of(parts)) for (group, name), parts in by_group.items()],
        [count for turn in turns if turn.denials or turn.would_deny for count in denials_of(turn)],
        longest_of(turns),
    )


def summarise(history: History) -> Summary:
    selection, tally = history.selection, _Tally()
    first, last = whole_days(selection.since or 0, END_OF_TIME if selection.until is None else selection.until)
    if selection.is_summed and first < last:
        tally.add_records(history, replace(selection, until=first))
        tally.add(history.source.summed(first, last, selection))
        tally.add_records(history, replace(selection, since=last))
    else:
        tally.add_records(history, selection)
    policies = [row for row in tally.acts.values() if not selection.policies or row.policy in selection.policies]
    return Summary(
        total=total_of(tally.days.values()),
        days=dict(sorted(tally.days.items())),
        groups={group: _ranked(group, rows) for group, rows in tally.groups.items()},
        policies=sorted(policies, key=lambda row: (row.observed, -row.denied, row.policy)),
        tools=sorted(tally.longest.values(), key=lambda call: (call.rank(), call.tool)),
        caps=history.source.caps(selection),
        windows=history.source.windows(selection),
        zone=history.zone,
    )


def _ranked(group: Group, rows: dict[str, Totals]) -> dict[str, Totals]:
    def rank(name: str) -> tuple[object, ...]:
        row = rows[name]
        return -row.turns if group == "failure" else 0, -row.known_cost, -row.total_ms, -row.total_tokens, name

    return {name: rows[name] for name in sorted(rows, key=rank)}


def figures(totals: Totals) -> dict[str, Any]:
    """Returns totals as JSON fields. `costUsd` is None unless every model has a price."""
    fields: dict[str, Any] = {}
    for name, value in totals._asdict().items():
        first, *others = name.split("_")
        fields[first + "".join(map(str.title, others))] = value
    fields["weekPercent"] = fields.pop("weekShare") / 100
    known = to_usd(fields.pop("knownCost"))
    return fields | {"knownCostUsd": known, "costUsd": None if totals.unpriced_turns else known}


def sum_lines(summary: Summary) -> Iterator[dict[str, Any]]:
    """Yields the total, then a line for each day, project, model, host, harness and cause of failure."""
    yield {"type": "total"} | figures(summary.total)
    for kind, rows in (("day", summary.days), *summary.groups.items()):
        left_out = OF_WHOLE_TURNS if kind == "model" else ()
        for name, totals in rows.items():
            yield {"type": kind, kind: name} | {k: v for k, v in figures(totals).items() if k not in left_out}


def json_lines(summary: Summary) -> Iterator[dict[str, Any]]:
    yield from sum_lines(summary)
    yield from ({"type": "policy"} | to_builtins(row) for row in summary.policies)
    for call in summary.tools:
        yield {"type": "tool", "tool": call.tool, "longestMs": call.ms, "session": call.session, "turn": call.turn}
    yield from ({"type": "cap"} | to_builtins(row, builtin_types=(Decimal,)) for row in summary.caps)
    yield from map(to_builtins, summary.windows)
