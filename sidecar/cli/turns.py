import argparse

from sidecar.cli.filters import add_filters, add_limit, filtered_history, limit_of
from sidecar.reports.listing import peek, print_remarks, remarks
from sidecar.reports.spreadsheet import print_csv
from sidecar.reports.turns import print_turns
from sidecar.store.turns import turn_fields
from sidecar.terminal import print_json_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_filters(parser)
    add_limit(parser)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", dest="format", action="store_const", const="json", help="print JSON Lines")
    formats.add_argument("--csv", dest="format", action="store_const", const="csv", help="print CSV")


def run(options: argparse.Namespace) -> None:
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
