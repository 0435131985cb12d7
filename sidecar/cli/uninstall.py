import argparse

from sidecar.harnesses import HARNESSES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--harness", choices=HARNESSES, default="dsh", help="the one to leave (default: dsh)")
    parser.epilog = "The settings, the store and the service stay."


def run(options: argparse.Namespace) -> None:
    for line in HARNESSES[options.harness]().uninstall():
        print(line)
