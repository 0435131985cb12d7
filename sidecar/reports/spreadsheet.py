"""Prints turns and sums as CSV, in which no text can act as a formula."""

import csv
import re
import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from policies.record import TurnRecord
from sidecar.reports.summary import GROUPS, Summary, figures, sum_lines
from sidecar.store.turns import turn_fields
from sidecar.terminal import plain

UNKNOWN = "unknown"
"""In place of a cost, since a spreadsheet takes an empty cell for zero."""
BEFORE_TOKENS = "imported"
"""The columns of tokens follow this one. Later fields come after them, so that no column ever moves."""

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one, inside quotes or not.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[-=+@＝＋－＠])')


def print_csv(records: Iterable[TurnRecord]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_columns(TurnRecord(at=0, session="", turn=0)))
    writer.writerows(map(_cell, _columns(record).values()) for record in records)


def print_sums(summary: Summary) -> None:
    """Prints the lines of `--json` that hold sums. A cell is empty where its line has no such field."""
    writer = csv.DictWriter(sys.stdout, ("type", "day", *GROUPS, *figures(summary.total)), lineterminator="\n")
    writer.writeheader()
    for line in sum_lines(summary):
        writer.writerow({name: _cell(UNKNOWN if value is None else value) for name, value in line.items()})


def _columns(record: TurnRecord) -> dict[str, Any]:
    fields = turn_fields(record)
    tokens = fields.pop("tokens")
    if record.cost_usd is None:
        fields["costUsd"] = UNKNOWN
    fields["models"] = [use.model for use in record.models]
    fields["slowestCalls"] = [f"{call.tool} {call.ms}" for call in record.slowest_calls]
    names = list(fields)
    first = {name: fields[name] for name in names[: names.index(BEFORE_TOKENS) + 1]}
    return first | {f"{kind}Tokens": number for kind, number in tokens.items()} | fields


def _cell(value: object) -> object:
    match value:
        case bool():
            return str(value).lower()
        case Decimal():
            return f"{value:f}"
        case dict():
            return _cell([f"{name} {number}" for name, number in value.items()])
        case list() | tuple():
            return _cell(", ".join(value))
        case str():
            return _FORMULA.sub(r"\1'", plain(value))
    return value
