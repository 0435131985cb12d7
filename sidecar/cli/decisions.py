import argparse
from dataclasses import replace

from sidecar.cli.filters import add_filters, add_limit, filtered_history, limit_of, positive
from sidecar.reports.decisions import OUTCOMES, decision_fields, print_decisions
from sidecar.reports.listing import peek, print_remarks, remarks
from sidecar.reports.words import describe_gaps
from sidecar.terminal import print_json_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    filters = add_filters(parser)
    filters.add_argument(
        "--command", dest="commands", action="append", default=[], choices=OUTCOMES, help="only these; may be repeated"
    )
    filters.add_argument(
        "--id", dest="ids", action="append", default=[], type=positive, metavar="N", help="as in the daemon's log"
    )
    add_limit(parser)
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="print JSON Lines")


def run(options: argparse.Namespace) -> None:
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
