"""`sidecar night` and `sidecar summary`: leave the agents under one total, and see in the morning what happened."""

import argparse
import re

from sidecar import night
from sidecar.cli.values import duration, filled, usd
from sidecar.days import DURATION_EXAMPLES, END_EXAMPLES
from sidecar.errors import SidecarError
from sidecar.reports.recap_text import json_lines, print_recap
from sidecar.reports.selection import TIME_FORMS
from sidecar.reports.words import say
from sidecar.terminal import plain, print_json_lines


def _percent(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,3}(\.[0-9]{1,9})?) ?%?", text.strip())
    if not found or not 1 <= float(found[1]) <= 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 1 to 100, such as 20")
    return float(found[1])


def add_night(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--usd", type=usd, metavar="N", help="stop all agents once they have spent this much together")
    parser.add_argument(
        "--week-percent", type=_percent, metavar="N", help="or have taken this much of a subscription's week"
    )
    ending = parser.add_mutually_exclusive_group()
    ending.add_argument("--until", type=filled, metavar="TIME", help=f"such as {END_EXAMPLES} (default: in 8 hours)")
    ending.add_argument("--for", dest="for_ms", type=duration, metavar="DURATION", help=f"such as {DURATION_EXAMPLES}")
    ending.add_argument("--end", action="store_true", help="end the night now, and send its summary")
    parser.epilog = (
        "The total counts from now, and midnight does not renew it. While a night runs, the command shows it, and a "
        "flag changes that value alone. Only a person may raise the total or end the night sooner."
    )


def run_night(options: argparse.Namespace) -> None:
    request = night.Request(options.usd, options.week_percent, options.until, options.for_ms)
    if options.end and any(request):
        raise SidecarError("--end takes no total")
    if options.end:
        if night.end(options.config).ended:
            print_recap(night.summary(options.config))
        else:
            print("No night is running. `sidecar summary` shows the last one.")
        return
    answer = night.start(options.config, request)
    if spoilers := night.spoilers(options.config, answer):
        print("This could spoil the night:")
        for finding in spoilers:
            say(f"- {finding.check}: {finding.detail.rstrip('.')}.", hanging=2)
            print(f"  {plain(finding.remedy)}")  # not wrapped, so that its command can be copied
        print()
    for sentence in night.sentences(answer):
        say(sentence)


def add_summary(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="WHEN", help=f"from this time on: {TIME_FORMS}")
    parser.add_argument("--json", action="store_true", help="print JSON Lines, the last of which is the total")
    parser.epilog = "The default is the last night, or else the last 24 hours. It needs no daemon."


def run_summary(options: argparse.Namespace) -> None:
    recap = night.summary(options.config, options.since)
    if options.json:
        print_json_lines(json_lines(recap))
    else:
        print_recap(recap)
