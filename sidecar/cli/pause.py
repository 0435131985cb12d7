import argparse

import msgspec

from policies.facts import DAY_MS
from sidecar.client import tell
from sidecar.durations import EXAMPLES, parse_duration
from sidecar.protocol import wire
from sidecar.protocol.status import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--for", dest="for_ms", type=_duration, metavar="DURATION", help=f"such as {EXAMPLES}")
    parser.epilog = "Without --for it lasts until `sidecar resume`. It holds for every session, across restarts."


def run(options: argparse.Namespace) -> None:
    status = msgspec.convert(tell(options.config, "pause", for_ms=options.for_ms), wire.Status)
    print(f"The daemon is {describe(status)}.")


def _duration(text: str) -> int:
    ms = parse_duration(text)
    if ms is None or not 1000 <= ms <= 366 * DAY_MS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration from 1s to 366d, such as {EXAMPLES}")
    return ms
