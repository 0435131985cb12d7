"""`sidecar report`: sums up the selected turns, as tables, JSON, CSV or an HTML page."""

import argparse
from pathlib import Path

from sidecar.cli.filters import add_filters, filtered_history
from sidecar.errors import SidecarError
from sidecar.reports.history import DEFAULT_DAYS
from sidecar.reports.page import render_page
from sidecar.reports.remarks import print_remarks
from sidecar.reports.report import print_report
from sidecar.reports.sections import alarms
from sidecar.reports.spreadsheet import print_sums
from sidecar.reports.summary import json_lines, summarise
from sidecar.terminal import print_json_lines


def add_report(parser: argparse.ArgumentParser) -> None:
    add_filters(parser)
    parser.add_argument(
        "--all", action="store_true", help=f"all time (default: {DEFAULT_DAYS} days, unless a time or session is given)"
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON Lines")
    formats.add_argument("--csv", action="store_true", help="print the sums as CSV")
    formats.add_argument("--html", type=Path, metavar="FILE", help="write one self-contained page with charts")


def run_report(options: argparse.Namespace) -> None:
    with filtered_history(options) as history:
        if not (options.all or options.since or options.until or options.session):
            history.selection = history.last_days()
        summary = summarise(history)
        if options.json:
            print_json_lines(json_lines(summary))
        elif options.csv:
            print_sums(summary)
        elif options.html:
            _write(options.html, render_page(history, summary))
        else:
            print_report(history, summary)
            return
        empty = [] if summary.total.turns else [history.why_empty("turns")]
        print_remarks(empty + alarms(history, summary), aside=True)


def _write(file: Path, page: str) -> None:
    try:
        file.write_text(page, encoding="utf-8")
    except OSError as error:
        raise SidecarError(f"{file}: cannot write it: {error.strerror}") from None
    print(f"Wrote {file}.")
