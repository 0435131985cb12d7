import argparse

import msgspec

from sidecar.cli.values import session_id
from sidecar.client import tell
from sidecar.protocol import wire
from sidecar.protocol.status import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--session", type=session_id, metavar="ID", help="end the pause of this session alone")
    parser.epilog = "It ends a pause at once. One that was given to a single session needs --session."


def run(options: argparse.Namespace) -> None:
    status = msgspec.convert(tell(options.config, "resume", session=options.session or ""), wire.Status)
    if options.session:
        print("That session has no pause of its own now.")
    print(f"The daemon is {describe(status)}.")
