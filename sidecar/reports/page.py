"""Renders a report's summary as one HTML page. Its charts are plain boxes, so it runs and fetches nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path

import jinja2

from policies.facts import HOUR_MS
from policies.units import NANO, dollars
from sidecar.days import moment
from sidecar.reports import sections as tables
from sidecar.reports.history import History
from sidecar.reports.sections import COST, LISTED, Section
from sidecar.reports.summary import Summary
from sidecar.reports.words import compact, span
from sidecar.store.totals import NOTHING, Totals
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
MOST_DAYS = 62
"""A longer report goes by months, and its table of days is folded."""
NEAR_PERCENT = 80

Axis = Callable[[int], tuple[int, list[str]]]
"""From the highest value to a round one at or above it, and the labels of up to five round steps down to zero."""


@dataclass(frozen=True)
class Column:
    offset: int
    """Days, or months, since the chart's first."""
    tip: str
    parts: list[int]


@dataclass(frozen=True)
class Chart:
    title: str
    series: list[str]
    top: int
    ticks: list[str]
    width: int
    """In days or months, those without turns included."""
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
    total, sections = summary.total, tables.sections(summary, history.operator)
    unit, periods = _periods(summary.days)
    charts = _charts(unit, periods) if periods else {}
    if unit == "month":
        sections["months"] = tables.periods("Months", "Month", periods)
        charts["daily_cost"] = _charts("day", summary.days)["cost"]
    caps = tables.listed_caps(summary.caps)
    return environment.get_template("page.html").render(
        heading=tables.heading(history),
        made=moment(history.now, history.zone),
        alarms=([] if total.turns else [history.why_empty("turns")]) + tables.alarms(history, summary),
        figures={
            "Estimated cost": tables.cost(total),
            "Tokens": tables.tokens(total),
            "Turns": f"{total.turns:,}",
            "Time": span(total.total_ms),
            "Denied calls": f"{total.blocked:,}",
            "Stops": f"{sum(acts.stopped for acts in summary.policies if not acts.observed):,}",
            "Failed turns": f"{total.failed_turns:,}",
        }
        | _would_have(summary),
        caps=[
            {
                "name": use.cap,
                "spender": tables.spender(use, history.operator),
                "figures": f"{tables.spent(use)} of {dollars(use.limit_usd)}",
                "percent": use.percent,
                "state": "reached" if use.percent >= 100 else "near" if use.percent >= NEAR_PERCENT else "",
            }
            for use in sorted(caps, key=lambda use: -use.percent)
        ],
        cost=COST,
        caps_left_out=len(summary.caps) - len(caps),
        charts=charts,
        denials=[(tables.policy_name(a), a.denied, f"{a.denied:,}", a.observed) for a in summary.policies if a.denied],
        tools=[(call.tool, call.ms, span(call.ms), False) for call in summary.tools[:LISTED]],
        sections={key: _cost_first(section) for key, section in sections.items()},
        footnotes=list(tables.footnotes(summary)),
    )


def _would_have(summary: Summary) -> dict[str, str]:
    """Returns the headline's figures for what observe mode let pass, if it let anything."""
    observed = [acts for acts in summary.policies if acts.observed]
    counts = {"Would-be denials": sum(a.denied for a in observed), "Would-be stops": sum(a.stopped for a in observed)}
    return {name: f"{count:,}" for name, count in counts.items() if count}


def _periods(days: dict[str, Totals]) -> tuple[str, dict[str, Totals]]:
    if not days or _number(max(days)) - _number(min(days)) < MOST_DAYS:
        return "day", days
    months: dict[str, Totals] = {}
    for day, totals in days.items():
        months[day[:7]] = months.get(day[:7], NOTHING).plus(totals)
    return "month", months


def _number(period: str) -> int:
    """Counts days for `2026-12-02`, and months for `2026-12`."""
    year, month, *day = map(int, period.split("-"))
    return date(year, month, *day).toordinal() if day else year * 12 + month - 1


def _name(number: int, unit: str) -> str:
    return date.fromordinal(number).isoformat() if unit == "day" else f"{number // 12}-{number % 12 + 1:02}"


def _cost_first(section: Section) -> Section:
    """Moves the cost next to the name, so that a narrow screen shows it without scrolling."""

    def moved(row: tuple[str, ...]) -> tuple[str, ...]:
        return row and (row[0], row[-1], *row[1:-1])

    if section.columns[-1] != COST:
        return section
    return replace(
        section, columns=moved(section.columns), rows=[*map(moved, section.rows)], total=moved(section.total)
    )


def _charts(unit: str, periods: dict[str, Totals]) -> dict[str, Chart]:
    def chart(what: str, series: dict[str, str], axis: Axis, tip: Callable[[Totals], str]) -> Chart:
        first = _number(min(periods))
        columns = [
            Column(_number(name) - first, f"{name}: {tip(totals)}", [getattr(totals, part) for part in series.values()])
            for name, totals in periods.items()
        ]
        width = columns[-1].offset + 1
        dates = [(n, _name(first + n, unit)) for n in range(0, width, math.ceil(width / DATE_LABELS))]
        top, ticks = axis(max(sum(column.parts) for column in columns))
        return Chart(f"{what} per {unit}", list(series), top, ticks, width, columns, dates)

    return {
        "cost": chart("Cost", {"Estimated cost": "known_cost"}, _money_axis, tables.cost),
        "time": chart("Time", TIME, partial(_axis, TIME_UNITS), partial(_tip, TIME, span)),
        "tokens": chart("Tokens", TOKENS, partial(_axis, TOKEN_UNITS), partial(_tip, TOKENS, compact)),
    }


def _tip(series: dict[str, str], spell: Callable[[int], str], totals: Totals) -> str:
    return ", ".join(f"{name.lower()} {spell(getattr(totals, part))}" for name, part in series.items())


def _steps(highest: int, size: int) -> range:
    """Round multiples of `size`, from one at or above the highest down to zero."""
    step = next(s for power in range(20) for base in (1, 2, 5) if (s := base * 10**power * size) * 5 >= highest)
    return range(max(1, math.ceil(highest / step)) * step, -1, -step)


def _axis(units: tuple[tuple[int, str], ...], highest: int) -> tuple[int, list[str]]:
    size, unit = next((pair for pair in units if highest >= 2 * pair[0]), units[-1])
    steps = _steps(highest, size)
    return steps[0], [f"{value // size:,}{unit}" if value else "0" for value in steps]


def _money_axis(highest: int) -> tuple[int, list[str]]:
    steps = _steps(highest or NANO, 1000)
    places = 0 if -steps.step >= NANO else max(2, 10 - len(str(-steps.step)))
    return steps[0], [f"${Decimal(value) / NANO:,.{places}f}" if value else "0" for value in steps]
