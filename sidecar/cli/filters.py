"""Adds the filter flags that `turns`, `report` and `decisions` share, and opens the history that they select."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from sidecar.cli.values import filled, positive
from sidecar.harnesses import TRAITS
from sidecar.paths import locate
from sidecar.reports.history import History, open_history
from sidecar.reports.selection import TIME_FORMS, Filters, select
from sidecar.reports.words import DEFAULT_LOGIN, host_name
from sidecar.store.history import FIRST, Selection

LATEST = 20


@contextmanager
def filtered_history(options: argparse.Namespace) -> Iterator[History]:
    filters = Filters(**{name: getattr(options, name) for name in Filters._fields})
    with open_history(locate(options.config)) as history:
        host = filters.host or history.member
        if host == host_name(DEFAULT_LOGIN) != history.member and not history.source.turns(Selection(host=host), FIRST):
            host = DEFAULT_LOGIN  # reports show this machine's name for that login
        filters = filters._replace(host=host)
        history.selection = select(filters, history.source, history.zone, history.now)
        yield history


def add_filters(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("filters", f"WHEN is {TIME_FORMS}. Days follow the `timezone` setting.")
    group.add_argument("--since", metavar="WHEN", help="from this time on")
    group.add_argument("--until", metavar="WHEN", help="up to this time, or to the end of this day")
    group.add_argument(
        "--session", type=filled, metavar="ID", help="one session and its subagents; the start of its id will do"
    )
    group.add_argument("--project", type=filled, metavar="DIR", help="the git repository around DIR, or else DIR")
    group.add_argument("--host", type=filled, metavar="LOGIN", help="one host, by its login or as reports name it")
    group.add_argument("--harness", type=filled, metavar="NAME", help=f"one harness: {', '.join(TRAITS)}")
    group.add_argument("--model", type=filled, metavar="NAME", help="the turns that called this model")
    group.add_argument(
        "--policy",
        type=filled,
        metavar="NAME",
        help="where this policy acted, such as budget or guards; person for you",
    )
    return group


def add_limit(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--limit", "-n", type=positive, metavar="N", help=f"the latest N (the table's default: {LATEST})"
    )
    group.add_argument("--all", action="store_true", help="all of them (the default for other formats)")


def limit_of(options: argparse.Namespace) -> int | None:
    limit: int | None = options.limit or (None if options.all or options.format else LATEST)
    return limit
