import argparse
import re

import msgspec

from policies.facts import DAY_MS, HOUR_MS
from sidecar.client import tell
from sidecar.protocol import wire
from sidecar.protocol.status import describe

UNIT_MS = {"d": DAY_MS, "h": HOUR_MS, "m": 60_000, "s": 1000}
PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([dhms]) ?"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--for", dest="for_ms", type=_duration, metavar="DURATION", help="such as 90s, 30m, 1h30m or 2d"
    )
    parser.epilog = "Without --for it lasts until `sidecar resume`. It holds for every session, across restarts."


def run(options: argparse.Namespace) -> None:
    status = msgspec.convert(tell(options.config, "pause", for_ms=options.for_ms), wire.Status)
    print(f"The daemon is {describe(status)}.")


def _duration(text: str) -> int:
    spelled = text.strip().lower()
    parts = re.findall(PART, spelled) if re.fullmatch(f"({PART})+", spelled) else []
    ms = round(sum(float(number) * UNIT_MS[unit] for number, unit in parts))
    if not 1000 <= ms <= 366 * DAY_MS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration from 1s to 366d, such as 90s, 30m, 1h30m or 2d")
    return ms
