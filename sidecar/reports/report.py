"""Prints a report's summary as tables in the terminal."""

from dataclasses import replace

from rich.padding import Padding
from rich.table import Table

from sidecar.reports.history import History
from sidecar.reports.remarks import print_remarks
from sidecar.reports.sections import CELLS, Section, alarms, footnotes, heading, sections
from sidecar.reports.summary import Summary
from sidecar.reports.words import say
from sidecar.terminal import console, plain


def print_report(history: History, summary: Summary) -> None:
    say(f"Report: {heading(history)}" if summary.total.turns else history.why_empty("turns"))
    for section in sections(summary, history.operator).values():
        print(f"\n{section.title}")
        console().print(_table(section))
        if section.left_out:
            say(f"And {section.left_out:,} more, which --json lists.")
    print_remarks([*footnotes(summary), *alarms(history, summary)], aside=False)


def print_outline(summary: Summary, indent: int) -> None:
    """Prints one table, by harness, in place of the whole report."""
    if not summary.total.turns:
        say("No turn ended in that time. `sidecar report --all` sums up the whole ledger.", indent)
        return
    by_harness = sections(summary, "")["harnesses"]
    total = ("Total", *(CELLS[column](summary.total) for column in by_harness.columns[1:]))
    console().print(Padding.indent(_table(replace(by_harness, total=total)), indent))
    say("Cost is an estimate at list prices, also on a subscription. `sidecar report` has more.", indent)


def _table(section: Section) -> Table:
    table = Table(box=None, padding=(0, 0, 0, 2), pad_edge=False)
    for index, name in enumerate(section.columns):
        # Folding, since rich's default is to cut a cell short. It narrows the widest column first.
        table.add_column(name, justify="left" if index < section.names else "right", overflow="fold")
    for place, row in enumerate(section.rows):
        table.add_row(*map(plain, row), style="bold red" if place in section.alarming else None)
    if section.total and len(section.rows) > 1:
        table.add_row(*section.total, style="bold")
    return table
