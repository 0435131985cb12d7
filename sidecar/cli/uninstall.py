import argparse

from sidecar.harnesses import default_harness


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The settings, the store and the service stay."


def run(options: argparse.Namespace) -> None:
    for line in default_harness().uninstall():
        print(line)
