"""Turns as CSV, in which no text can act as a formula."""

import csv
import re
import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from policies.record import TurnRecord
from sidecar.store.ledger import turn_fields
from sidecar.terminal import plain

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one, inside quotes or not.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[-=+@＝＋－＠])')


def print_csv(records: Iterable[TurnRecord]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_columns(TurnRecord(at=0, session="", turn=0)))
    writer.writerows(map(_cell, _columns(record).values()) for record in records)


def _columns(record: TurnRecord) -> dict[str, Any]:
    fields = turn_fields(record)
    tokens = fields.pop("tokens")
    if record.cost_usd is None:
        fields["costUsd"] = "unknown"  # a spreadsheet takes an empty cell for zero
    return fields | {f"{kind}Tokens": number for kind, number in tokens.items()}


def _cell(value: object) -> object:
    match value:
        case bool():
            return str(value).lower()
        case Decimal():
            return f"{value:f}"
        case dict():
            return _cell([f"{policy} {calls}" for policy, calls in value.items()])
        case list() | tuple():
            return _cell(", ".join(value))
        case str():
            return _FORMULA.sub(r"\1'", plain(value))
    return value
