"""Sums up the selected turns in one pass, in memory that does not grow with their number."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self

from msgspec import Struct, to_builtins

from policies.record import TurnRecord
from sidecar.days import Days
from sidecar.reports.caps import CapUse, cap_uses
from sidecar.reports.decisions import TAKEN
from sidecar.reports.history import History

COUNTED = {"notice": "warned", "stop": "stopped", "followup": "continued"}
"""Denials are counted from the turns instead, which hold the imported ones and the bridge's own too."""


class Totals(Struct, rename="camel"):
    turns: int = 0
    total_ms: int = 0
    model_ms: int = 0
    tool_ms: int = 0
    other_ms: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    blocked: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    total_tokens: int = 0
    known_cost_usd: Decimal = Decimal(0)
    unpriced_turns: int = 0
    imported_turns: int = 0
    gap_turns: int = 0
    unchecked: int = 0

    def add(self, turn: TurnRecord) -> None:
        self.turns += 1
        self.total_ms += turn.total_ms
        self.model_ms += turn.model_ms
        self.tool_ms += turn.tool_ms
        self.other_ms += turn.other_ms
        self.model_calls += turn.model_calls
        self.tool_calls += turn.tool_calls
        self.blocked += turn.blocked
        self.input_tokens += turn.tokens.input
        self.output_tokens += turn.tokens.output
        self.cache_read_tokens += turn.tokens.cache_read
        self.cache_write_tokens += turn.tokens.cache_write
        self.total_tokens += turn.tokens.total
        if turn.cost_usd is None:
            self.unpriced_turns += 1
        else:
            self.known_cost_usd += turn.cost_usd
        self.imported_turns += turn.imported
        self.gap_turns += turn.gap or turn.unchecked > 0
        self.unchecked += turn.unchecked

    @classmethod
    def of(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        for part in parts:
            for name in cls.__struct_fields__:
                setattr(total, name, getattr(total, name) + getattr(part, name))
        return total


class Acts(Struct):
    policy: str
    observed: bool
    """These are what the policy would have done."""
    denied: int = 0
    warned: int = 0
    stopped: int = 0
    continued: int = 0


class SlowTool(Struct, rename="camel"):
    tool: str
    longest_ms: int
    session: str
    turn: int


@dataclass
class Summary:
    total: Totals = field(default_factory=Totals)
    days: dict[str, Totals] = field(default_factory=lambda: defaultdict(Totals))
    projects: dict[str, Totals] = field(default_factory=lambda: defaultdict(Totals))
    policies: list[Acts] = field(default_factory=list)
    tools: list[SlowTool] = field(default_factory=list)
    caps: list[CapUse] = field(default_factory=list)
    unpriced_models: set[str] = field(default_factory=set)


def summarise(history: History) -> Summary:
    summary, days = Summary(caps=cap_uses(history)), Days(history.zone)
    acts: dict[tuple[str, bool], Acts] = {}
    tools: dict[str, SlowTool] = {}

    def acts_of(policy: str, *, observed: bool) -> Acts:
        return acts.setdefault((policy, observed), Acts(policy, observed))

    for turn in history.turns():
        summary.days[days.of(turn.at)].add(turn)
        summary.projects[turn.project].add(turn)
        for policy, calls in turn.denials.items():
            acts_of(policy, observed=False).denied += calls
        for policy, calls in turn.would_deny.items():
            acts_of(policy, observed=True).denied += calls
        for call in turn.slowest_calls:
            if call.tool not in tools or call.ms > tools[call.tool].longest_ms:
                tools[call.tool] = SlowTool(call.tool, call.ms, turn.session, turn.turn)
        if turn.cost_usd is None and turn.model:
            summary.unpriced_models.add(turn.model)
    for policy, command, status, number in history.store.history.count_decisions(history.selection):
        if command in COUNTED and status in (*TAKEN, "observed"):
            row = acts_of(policy, observed=status == "observed")
            setattr(row, COUNTED[command], getattr(row, COUNTED[command]) + number)
    asked = history.selection.policies
    summary.policies = [row for row in acts.values() if not asked or row.policy in asked]
    summary.policies.sort(key=lambda row: (row.observed, -row.denied, row.policy))
    summary.tools = sorted(tools.values(), key=lambda row: -row.longest_ms)
    summary.projects = dict(sorted(summary.projects.items(), key=lambda p: (-p[1].known_cost_usd, -p[1].total_ms)))
    summary.total = Totals.of(summary.days.values())
    return summary


def json_lines(summary: Summary) -> Iterator[dict[str, Any]]:
    def line(kind: str, row: Struct, **key: str) -> dict[str, Any]:
        fields: dict[str, Any] = {"type": kind} | key | to_builtins(row, builtin_types=(Decimal,))
        if isinstance(row, Totals):
            fields["costUsd"] = None if row.unpriced_turns else row.known_cost_usd
        return fields

    yield line("total", summary.total)
    yield from (line("day", totals, day=day) for day, totals in summary.days.items())
    yield from (line("project", totals, project=project) for project, totals in summary.projects.items())
    yield from (line("policy", row) for row in summary.policies)
    yield from (line("tool", row) for row in summary.tools)
    yield from (line("cap", row) for row in summary.caps)
