"""`sidecar turns` and `decisions`: list the stored records that the filters select."""

import argparse
from dataclasses import replace

from sidecar.cli.filters import add_filters, add_limit, filtered_history, limit_of
from sidecar.cli.values import positive
from sidecar.reports.decisions import OUTCOMES, decision_fields, print_decisions
from sidecar.reports.remarks import peek, print_remarks, remarks
from sidecar.reports.spreadsheet import print_csv
from sidecar.reports.turns import print_turns
from sidecar.reports.words import describe_gaps
from sidecar.store.turns import turn_fields
from sidecar.terminal import print_json_lines


def add_turns(parser: argparse.ArgumentParser) -> None:
    add_filters(parser)
    add_limit(parser)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", dest="format", action="store_const", const="json", help="print JSON Lines")
    formats.add_argument("--csv", dest="format", action="store_const", const="csv", help="print CSV")


def run_turns(options: argparse.Namespace) -> None:
    with filtered_history(options) as history:
        after = history.latest("turns", limit_of(options))
        found, records = peek(history.turns(after))
        if options.format == "json":
            print_json_lines(map(turn_fields, records))
        elif options.format == "csv":
            print_csv(records)
        else:
            print_turns(records, history.zone, history.member or history.operator)
        print_remarks(remarks(history, "turns", found, after), aside=bool(options.format), gap=found)


def add_decisions(parser: argparse.ArgumentParser) -> None:
    filters = add_filters(parser)
    filters.add_argument(
        "--command", dest="commands", action="append", default=[], choices=OUTCOMES, help="only these; may be repeated"
    )
    filters.add_argument(
        "--id", dest="ids", action="append", default=[], type=positive, metavar="N", help="as in the daemon's log"
    )
    add_limit(parser)
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="print JSON Lines")


def run_decisions(options: argparse.Namespace) -> None:
    with filtered_history(options) as history:
        history.selection = replace(history.selection, commands=tuple(options.commands), ids=tuple(options.ids))
        after = history.latest("decisions", limit_of(options))
        found, decisions = peek(history.decisions(after))
        if options.format:
            print_json_lines(map(decision_fields, decisions))
        else:
            print_decisions(decisions, history.zone, history.member or history.operator)
        gaps = [] if options.ids else describe_gaps(*history.gaps(after))
        print_remarks(remarks(history, "decisions", found, after) + gaps, aside=bool(options.format), gap=found)
