"""`sidecar doctor`: runs the checks of `sidecar.doctor`, and prints each finding."""

import argparse
import shutil
import textwrap

from sidecar.doctor import examine
from sidecar.harnesses import HARNESSES
from sidecar.harnesses.finding import Finding
from sidecar.paths import locate
from sidecar.terminal import plain, print_json_lines


def add_doctor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quick", action="store_true", help="only settings, broker and daemon: for a health check")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    parser.epilog = "It exits with 1 if a check fails. A warning, such as a pause, is not a failure."


def run_doctor(options: argparse.Namespace) -> int:
    failed = False
    for finding in examine(locate(options.config), [make() for make in HARNESSES.values()], quick=options.quick):
        failed |= finding.status == "fail"
        if options.json:
            print_json_lines([finding])
        else:
            show_finding(finding)
    return int(failed)


def show_finding(finding: Finding, indent: int = 0) -> None:
    head = " " * indent + f"{finding.status.upper() if finding.remedy else finding.status:<5} {finding.check:<11} "
    width = max(20, shutil.get_terminal_size().columns - len(head))
    lines = [
        line
        for text in (*finding.detail.split("\n"), finding.remedy)
        for line in textwrap.wrap(plain(text), width, break_long_words=False, break_on_hyphens=False)
    ]
    print(head + f"\n{' ' * len(head)}".join(lines), flush=True)
