import argparse

from sidecar.harnesses.dsh.home import DshHome
from sidecar.paths import dsh_home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The settings, the store and the service stay."


def run(options: argparse.Namespace) -> None:
    home = DshHome(dsh_home())
    if home.uninstall():
        print(f"Removed the bridge from {home.path}. Restart any dsh that is running.")
    else:
        print(f"The bridge is not installed in {home.path}.")
