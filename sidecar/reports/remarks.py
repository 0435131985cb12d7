"""Prints the remarks under a list: why it is empty or shortened, and any warnings."""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

from sidecar.reports.history import History
from sidecar.reports.words import say
from sidecar.store.history import FIRST, Listed
from sidecar.store.turns import Position
from sidecar.terminal import plain

T = TypeVar("T")


def peek(items: Iterator[T]) -> tuple[bool, Iterator[T]]:
    """Returns whether there are any items, and an iterator over all of them."""
    first = next(items, None)
    return (False, items) if first is None else (True, chain([first], items))


def remarks(history: History, table: Listed, found: bool, after: Position) -> list[str]:
    if not found:
        return [history.why_empty(table), *history.warnings()]
    cut = [f"Older {table} are left out; --limit N or --all shows them."] if after != FIRST else []
    return cut + history.warnings()


def print_remarks(lines: Iterable[str], *, aside: bool, gap: bool = True) -> None:
    """Prints the lines. `aside` sends them to standard error, out of the output that a program reads."""
    sys.stdout.flush()
    for index, line in enumerate(lines):
        if aside:
            print(f"sidecar: {plain(line)}", file=sys.stderr)
            continue
        if gap and not index:
            print()
        say(line)
