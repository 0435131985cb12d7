"""A summary as one HTML page. Its charts are plain boxes, so it needs no script and fetches nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import jinja2

from policies.facts import HOUR_MS
from sidecar.reports.history import History
from sidecar.reports.sections import LISTED, alarms, cost, footnotes, heading, policy_name, sections, tokens
from sidecar.reports.summary import Summary, Totals
from sidecar.reports.words import compact, moment, span
from sidecar.terminal import plain

TIME = {"Model": "model_ms", "Tools": "tool_ms", "Idle": "other_ms"}
TOKENS = {
    "Input": "input_tokens",
    "Output": "output_tokens",
    "Cache read": "cache_read_tokens",
    "Cache write": "cache_write_tokens",
}
TIME_UNITS = ((HOUR_MS, "h"), (60_000, "min"), (1000, "s"), (1, "ms"))
TOKEN_UNITS = ((10**9, "B"), (10**6, "M"), (1000, "k"), (1, ""))
DATE_LABELS = 6


@dataclass(frozen=True)
class Column:
    offset: int
    """Days since the chart's first."""
    tip: str
    parts: list[int]


@dataclass(frozen=True)
class Chart:
    title: str
    series: list[str]
    top: int
    ticks: list[str]
    width: int
    """In days, those without turns included."""
    columns: list[Column]
    dates: list[tuple[int, str]]


def render_page(history: History, summary: Summary) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    total = summary.total
    charts = (("Time per day", TIME, TIME_UNITS, span), ("Tokens per day", TOKENS, TOKEN_UNITS, compact))
    return environment.get_template("page.html").render(
        heading=heading(history),
        made=moment(history.now, history.zone),
        alarms=([] if total.turns else [history.why_empty("turns")]) + alarms(history, summary),
        figures={
            "Turns": f"{total.turns:,}",
            "Time": span(total.total_ms),
            "Tokens": tokens(total),
            "Estimated cost": cost(total),
            "Denied calls": f"{total.blocked:,}",
        },
        charts=[_chart(summary.days, *chart) for chart in charts if summary.days],
        denials=[(policy_name(a), a.denied, f"{a.denied:,}", a.observed) for a in summary.policies if a.denied],
        tools=[(t.tool, t.longest_ms, span(t.longest_ms), False) for t in summary.tools[:LISTED]],
        sections=sections(summary),
        footnotes=list(footnotes(summary)),
    )


def _chart(
    days: dict[str, Totals],
    title: str,
    series: dict[str, str],
    units: tuple[tuple[int, str], ...],
    spell: Callable[[int], str],
) -> Chart:
    first, columns = date.fromisoformat(min(days)).toordinal(), []
    for day, totals in days.items():
        parts = [getattr(totals, name) for name in series.values()]
        tip = ", ".join(f"{name.lower()} {spell(part)}" for name, part in zip(series, parts, strict=True))
        columns.append(Column(date.fromisoformat(day).toordinal() - first, f"{day}: {tip}", parts))
    width = max(column.offset for column in columns) + 1
    dates = [(n, date.fromordinal(first + n).isoformat()) for n in range(0, width, math.ceil(width / DATE_LABELS))]
    top, ticks = _axis(max(sum(column.parts) for column in columns), units)
    return Chart(title, list(series), top, ticks, width, columns, dates)


def _axis(highest: int, units: tuple[tuple[int, str], ...]) -> tuple[int, list[str]]:
    """A round value at or above the highest, and up to five round steps down from it to zero."""
    size, unit = next((pair for pair in units if highest >= 2 * pair[0]), units[-1])
    step = next(s for power in range(20) for base in (1, 2, 5) if (s := base * 10**power) * size * 5 >= highest)
    steps = max(1, math.ceil(highest / (step * size)))
    return steps * step * size, [f"{n * step:,}{unit}" if n else "0" for n in range(steps, -1, -1)]
