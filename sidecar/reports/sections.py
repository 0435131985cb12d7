"""A summary as titled tables of text, which the terminal and the HTML page both show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from policies.units import counted, dollars
from sidecar.reports.caps import CapUse
from sidecar.reports.history import History
from sidecar.reports.selection import describe
from sidecar.reports.summary import Acts, Summary, Totals
from sidecar.reports.words import compact, describe_gaps, short, span

LISTED = 10
LISTED_UNDER_A_CAP = 3


@dataclass(frozen=True)
class Section:
    title: str
    columns: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    left_out: int = 0
    names: int = 1
    """How many of the columns, from the left, hold names. The others hold figures."""
    total: tuple[str, ...] = ()


def heading(history: History) -> str:
    return f"{describe(history.selection, history.zone) or 'all time'} ({history.zone})"


def cost(totals: Totals) -> str:
    if totals.unpriced_turns and not totals.known_cost_usd:
        return "unknown"
    return dollars(totals.known_cost_usd) + ("+?" if totals.unpriced_turns else "")


def tokens(totals: Totals) -> str:
    return "-" if 0 < totals.turns == totals.imported_turns else compact(totals.total_tokens)


def policy_name(acts: Acts) -> str:
    return f"{acts.policy} (would have)" if acts.observed else acts.policy


def sections(summary: Summary) -> dict[str, Section]:
    """Those that have any rows."""

    def day(name: str, t: Totals) -> tuple[str, ...]:
        times = (span(t.total_ms), span(t.model_ms), span(t.tool_ms))
        return name, _figure(t.turns), *times, _figure(t.tool_calls), _figure(t.blocked), tokens(t), cost(t)

    projects = [
        (name or "(unknown)", _figure(t.turns), span(t.total_ms), _figure(t.blocked), tokens(t), cost(t))
        for name, t in summary.projects.items()
    ]
    policies = [(policy_name(a), *map(_figure, (a.denied, a.warned, a.stopped, a.continued))) for a in summary.policies]
    tools = [(t.tool, short(t.session), str(t.turn), span(t.longest_ms)) for t in summary.tools]
    caps = [_cap(use) for _, uses in groupby(summary.caps, lambda u: u.cap) for use in list(uses)[:LISTED_UNDER_A_CAP]]
    found = {
        "days": Section(
            "Days",
            ("Day", "Turns", "Total", "Model", "Tools", "Calls", "Denied", "Tokens", "Est. cost"),
            [day(name, totals) for name, totals in summary.days.items()],
            total=day("Total", summary.total),
        ),
        "projects": Section(
            "Projects",
            ("Project", "Turns", "Total", "Denied", "Tokens", "Est. cost"),
            projects[:LISTED],
            len(projects[LISTED:]),
        ),
        "policies": Section("Policies", ("Policy", "Denied", "Warned", "Stopped", "Continued"), policies),
        "tools": Section(
            "Slowest tools", ("Tool", "Session", "Turn", "Longest call"), tools[:LISTED], len(tools[LISTED:]), names=2
        ),
        "caps": Section(
            "Spend caps, now", ("Cap", "For", "Est. spent", "Limit", "Used"), caps, len(summary.caps) - len(caps), 2
        ),
    }
    return {key: section for key, section in found.items() if section.rows}


def footnotes(summary: Summary) -> Iterator[str]:
    total = summary.total
    if total.turns:
        yield "Cost is an estimate in US dollars, at the prices in force for each call."
    if unpriced := total.unpriced_turns - total.imported_turns:
        models = f" (of {', '.join(sorted(summary.unpriced_models))})" if summary.unpriced_models else ""
        yield (
            f"The cost of {counted(unpriced, 'turn')}{models} is unknown, and left out of the sums marked +?. "
            "Add the missing prices under [prices.models] in sidecar.toml."
        )
    if total.imported_turns:
        yield f"Tokens and cost are unknown for {counted(total.imported_turns, 'imported turn')}."
    if models_left_out := sorted({use.unpriced_model for use in summary.caps if use.unpriced_model}):
        yield f"The caps marked +? cannot count {', '.join(models_left_out)}, whose price is unknown."
    if any(acts.observed for acts in summary.policies):
        yield '"Would have" rows were decided in observe mode, and not enforced.'


def alarms(history: History, summary: Summary) -> list[str]:
    return history.warnings() + describe_gaps(summary.total.gap_turns, summary.total.unchecked)


def _figure(number: int) -> str:
    return f"{number:,}" if number < 100_000 else compact(number)


def _cap(use: CapUse) -> tuple[str, ...]:
    spender = short(use.session) if use.session else use.project or use.period or "-"
    spent = dollars(use.spent_usd) + ("+?" if use.unpriced_model else "")
    return use.cap, spender, spent, dollars(use.limit_usd), f"{use.percent}%"
