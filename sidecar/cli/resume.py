import argparse

import msgspec

from sidecar.client import tell
from sidecar.protocol import wire
from sidecar.protocol.status import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It ends a pause at once, in every session."


def run(options: argparse.Namespace) -> None:
    status = msgspec.convert(tell(options.config, "resume"), wire.Status)
    print(f"The daemon is {describe(status)}.")
