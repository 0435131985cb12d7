"""`sidecar status`: asks the daemon for its state, the caps and the running prompts, and prints them."""

import argparse
import sys
import time
from contextlib import suppress

import msgspec

from sidecar.client import Health, joined_login, tell
from sidecar.errors import SidecarError
from sidecar.paths import Paths, locate
from sidecar.protocol.live import Present
from sidecar.reports.status import json_lines, print_status
from sidecar.settings import load
from sidecar.store.store import describe_daemons
from sidecar.terminal import console, plain, print_json_lines

EVERY_S = 2


def add_status(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--watch", action="store_true", help=f"show it again every {EVERY_S} seconds, until Ctrl-C")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    parser.epilog = "It exits with 1 if no daemon answers. On a team's broker, a host sees only its own sessions."


def run_status(options: argparse.Namespace) -> None:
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
    paths = locate(options.config)
    try:
        health = msgspec.convert(tell(options.config, "ping"), Health)
    except SidecarError as error:
        raise SidecarError(f"{error} {_daemons(paths)}".rstrip()) from None
    present = msgspec.convert(tell(options.config, "sessions"), Present)
    _clear(options)
    if options.json:
        print_json_lines(json_lines(health, present))
    else:
        print_status(health, present, _daemons(paths) if health.status.role else "")


def _daemons(paths: Paths) -> str:
    """Lists the daemons that share the database. A standby is not on the bus, so only the database knows of it."""
    with suppress(SidecarError):
        if not joined_login(paths) and (daemons := describe_daemons(load(paths), paths)):
            return f"On the database: {daemons}."
    return ""


def _clear(options: argparse.Namespace) -> None:
    if options.watch and not options.json:
        console().clear() if sys.stdout.isatty() else print()
