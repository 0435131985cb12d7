import argparse
import sys
import time

import msgspec

from sidecar.client import Health, tell
from sidecar.errors import SidecarError
from sidecar.protocol.live import Present
from sidecar.reports.present import json_lines, print_present
from sidecar.terminal import console, plain, print_json_lines

EVERY_S = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--watch", action="store_true", help=f"show it again every {EVERY_S} seconds, until Ctrl-C")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    parser.epilog = "It exits with 1 if no daemon answers. On a team's broker, a host sees only its own sessions."


def run(options: argparse.Namespace) -> None:
    if not options.watch:
        _show(options)
        return
    while True:
        try:
            _show(options)
        except SidecarError as error:  # the daemon may be restarting
            _clear(options)
            print(f"sidecar: {plain(str(error))}", file=sys.stderr)
        sys.stdout.flush()
        time.sleep(EVERY_S)


def _show(options: argparse.Namespace) -> None:
    health = msgspec.convert(tell(options.config, "ping"), Health)
    present = msgspec.convert(tell(options.config, "sessions"), Present)
    _clear(options)
    if options.json:
        print_json_lines(json_lines(health, present))
    else:
        print_present(health, present)


def _clear(options: argparse.Namespace) -> None:
    if options.watch and not options.json:
        console().clear() if sys.stdout.isatty() else print()
