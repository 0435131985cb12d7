"""Defines a report's tables and columns, as text that the terminal and the HTML page both show."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from policies.units import counted, dollars, to_usd
from policies.windows import percent
from sidecar.reports import windows
from sidecar.reports.caps import CapUse
from sidecar.reports.history import History
from sidecar.reports.selection import describe
from sidecar.reports.summary import ACTS, Acts, Summary
from sidecar.reports.words import cause, compact, describe_gaps, host_name, short, span
from sidecar.store.totals import Totals, total_of

LISTED = 10
LISTED_UNDER_A_CAP = 3
ALWAYS_LISTED_ACTS = ("denied", "warned", "stopped", "continued")
COST = "Est. cost"


@dataclass(frozen=True)
class Section:
    title: str
    columns: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    left_out: int = 0
    names: int = 1
    """How many of the columns, from the left, hold names. The others hold figures."""
    total: tuple[str, ...] = ()
    alarming: frozenset[int] = frozenset()
    """The places of the rows that have to stand out."""


def heading(history: History) -> str:
    return f"{describe(history.selection, history.zone) or 'all time'} ({history.zone})"


def cost(totals: Totals) -> str:
    if totals.unpriced_turns and not totals.known_cost:
        return "unknown"
    short_by = "+?" if totals.unpriced_turns else "+" if totals.incomplete_turns else ""
    return f"{'~' if totals.estimated_turns else ''}{dollars(to_usd(totals.known_cost))}{short_by}"


def tokens(totals: Totals) -> str:
    if 0 < totals.turns == totals.unmetered_turns:
        return "-"
    return (
        f"{'~' if totals.estimated_turns else ''}{compact(totals.total_tokens)}{'+' if totals.incomplete_turns else ''}"
    )


def policy_name(acts: Acts) -> str:
    return f"{acts.policy} (would have)" if acts.observed else acts.policy


CELLS: dict[str, Callable[[Totals], str]] = {
    "Turns": lambda t: _figure(t.turns),
    "Time": lambda t: span(t.total_ms),
    "Model": lambda t: span(t.model_ms),
    "Tools": lambda t: span(t.tool_ms),
    "Calls": lambda t: _figure(t.tool_calls),
    "Files": lambda t: _figure(t.changed_files),
    "Requests": lambda t: _figure(t.model_calls),
    "Denied": lambda t: _figure(t.blocked),
    "Week": lambda t: f"~{percent(t.week_share / 100)}" if t.week_share else "-",
    "Tokens": tokens,
    COST: cost,
}
BY_PERIOD = ("Turns", "Time", "Model", "Tools", "Calls", "Denied", "Tokens", COST)
BY_PLACE = ("Turns", "Time", "Denied", "Tokens", COST)


def sections(summary: Summary, operator: str) -> dict[str, Section]:
    """Builds the tables that have any rows. `operator` is the host that need not be named."""
    groups = summary.groups
    tools = [(call.tool, short(call.session), str(call.turn), span(call.ms)) for call in summary.tools]
    failures = {cause(code): totals for code, totals in groups["failure"].items()}
    by_place: tuple[str, ...] = (*BY_PLACE[:2], "Files", *BY_PLACE[2:]) if summary.total.changed_files else BY_PLACE
    names = {login: host_name(login) for login in groups["host"]}
    hosts = {names[login] if names[login] not in names else login: totals for login, totals in groups["host"].items()}
    by_place = (*by_place[:-1], "Week", COST) if summary.total.week_share else by_place
    found = {
        "days": periods("Days", "Day", summary.days),
        "projects": _ranking("Projects", "Project", groups["project"], by_place),
        "models": _ranking("Models", "Model", groups["model"], ("Requests", "Tokens", COST)),
        "hosts": _ranking("Hosts", "Host", hosts, by_place),
        "harnesses": _ranking("Harnesses", "Harness", groups["harness"], by_place),
        "failures": _ranking("Failed turns", "Cause", failures, ("Turns", "Time", "Tokens", COST)),
        "policies": _policies(summary.policies),
        "tools": Section(
            "Slowest tools", ("Tool", "Session", "Turn", "Longest call"), tools[:LISTED], len(tools[LISTED:]), names=2
        ),
        "caps": _caps(summary.caps, operator),
        "windows": Section(
            "Usage windows, now",
            (*windows.NAMES, *windows.FIGURES),
            windows.rows(summary.windows, summary.zone),
            names=len(windows.NAMES),
        ),
    }
    return {key: section for key, section in found.items() if section.rows}


def periods(title: str, unit: str, rows: dict[str, Totals]) -> Section:
    cells = [_row(name, totals, BY_PERIOD) for name, totals in rows.items()]
    return Section(title, (unit, *BY_PERIOD), cells, total=_row("Total", total_of(rows.values()), BY_PERIOD))


def listed_caps(uses: list[CapUse]) -> list[CapUse]:
    """Picks, under each cap, the spenders that are nearest to their limits."""
    by_cap = (sorted(alike, key=lambda use: -use.percent) for _, alike in groupby(uses, lambda use: use.cap))
    return [use for alike in by_cap for use in alike[:LISTED_UNDER_A_CAP]]


def spender(use: CapUse, operator: str) -> str:
    name, host = short(use.session) if use.session else use.project, host_name(use.host or "")
    if name and use.host != operator:
        name = f"{name} on {host}"
    return (name or host or use.period or "-") + (" (override)" if use.overridden else "")


def spent(use: CapUse) -> str:
    return "~" * use.estimated + dollars(use.spent_usd) + ("+?" if use.unpriced_model else "")


def footnotes(summary: Summary) -> Iterator[str]:
    total = summary.total
    if total.turns:
        yield "Cost is an estimate in US dollars, at the prices in force for each call."
    if unpriced := total.unpriced_turns - total.unmetered_turns:
        names = sorted(name for name, row in summary.groups["model"].items() if name and row.unpriced_turns)
        models = f" (of {', '.join(names)})" if names else ""
        yield (
            f"The cost of {counted(unpriced, 'turn')}{models} is unknown. Sums marked +? hold only the models that "
            "have a price. Add the missing prices under [prices.models] in sidecar.toml."
        )
    if total.incomplete_turns:
        yield (
            f"Sums marked + may be short: {counted(total.incomplete_turns, 'turn')} lost events or had no recorded "
            "end. `sidecar turns` marks them."
        )
    if total.estimated_turns:
        yield (
            f"Sums marked ~ hold estimates: in {counted(total.estimated_turns, 'turn')}, a request had no count of "
            "its tokens, or no price from its own provider."
        )
    if total.week_share:
        yield '"Week" is about how much of a subscription\'s weekly window the turns took: its rise while they ran.'
    yield from windows.notes(summary.windows)
    if total.unmetered_turns:
        yield f"Tokens and cost are unknown for {counted(total.unmetered_turns, 'imported turn')}."
    if models_left_out := sorted({use.unpriced_model for use in summary.caps if use.unpriced_model}):
        yield f"The caps marked +? cannot count {', '.join(models_left_out)}, whose price is unknown."
    if any(acts.observed for acts in summary.policies):
        yield '"Would have" rows were decided in observe mode, and not enforced.'


def alarms(history: History, summary: Summary) -> list[str]:
    return history.warnings() + describe_gaps(summary.total.gap_turns, summary.total.unchecked)


def _figure(number: int) -> str:
    return f"{number:,}" if number < 100_000 else compact(number)


def _row(name: str, totals: Totals, columns: tuple[str, ...]) -> tuple[str, ...]:
    return name or "(unknown)", *(CELLS[column](totals) for column in columns)


def _ranking(title: str, noun: str, rows: dict[str, Totals], columns: tuple[str, ...]) -> Section:
    """Builds a table of the first rows by name, and one row for the rest, so that it adds up."""
    named = list(rows.items())
    if len(rest := named[LISTED:]) > 1:
        named[LISTED:] = [(f"({len(rest):,} others)", total_of(totals for _, totals in rest))]
    return Section(title, (noun, *columns), [_row(name, totals, columns) for name, totals in named])


def _policies(policies: list[Acts]) -> Section:
    acts = [act for act in ACTS.values() if act in ALWAYS_LISTED_ACTS or any(getattr(row, act) for row in policies)]
    rows = [(policy_name(row), *(_figure(getattr(row, act)) for act in acts)) for row in policies]
    return Section("Policies", ("Policy", *map(str.title, acts)), rows)


def _caps(uses: list[CapUse], operator: str) -> Section:
    listed = listed_caps(uses)
    return Section(
        "Spend caps, now",
        ("Cap", "For", "Est. spent", "Limit", "Used"),
        [(use.cap, spender(use, operator), spent(use), dollars(use.limit_usd), f"{use.percent}%") for use in listed],
        left_out=len(uses) - len(listed),
        names=2,
        alarming=frozenset(place for place, use in enumerate(listed) if use.percent >= 100),
    )
