import argparse
import os
import sys
from importlib.resources import files
from typing import Any

import tomlkit

from sidecar.paths import locate
from sidecar.settings import load
from sidecar.settings.checks import HIDDEN, is_secret
from sidecar.settings.reader import URL_VARIABLE
from sidecar.terminal import plain, print_json_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Invalid settings are listed on standard error, and the exit status is 1."
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the settings in force as one JSON object")
    form.add_argument("--path", action="store_true", help="print only where the settings file belongs")
    form.add_argument(
        "--example",
        nargs="?",
        const="default",
        choices=("default", "strict"),
        help="print a commented file: every setting at its default, or the three plugins' harsher choices",
    )


def run(options: argparse.Namespace) -> None:
    paths = locate(options.config)
    if options.example:
        sys.stdout.buffer.write((files("sidecar.settings") / "examples" / f"{options.example}.toml").read_bytes())
        return
    if options.path:
        print(paths.settings)
        return
    settings = load(paths)
    zone = settings.zone()  # the daemon would not start without one
    if options.json:
        print_json_lines([_shown(settings.in_force(), unset=True)])
        return
    state = "is valid" if paths.settings.exists() else "does not exist, so the defaults hold"
    print(f"# {plain(str(paths.settings))} {state}.")
    print(f"# The store is {plain(str(paths.store))}. Days follow {zone}.")
    if os.environ.get(URL_VARIABLE):
        print(f"# The broker's url comes from {URL_VARIABLE}.")
    print(tomlkit.dumps(_shown(settings.in_force(), unset=False)), end="")


def _shown(table: dict[str, Any], *, unset: bool) -> dict[str, Any]:
    """Hides the secrets of other packages' policies; ours have none. TOML cannot spell a value that is not set."""
    return {
        key: _shown(value, unset=unset) if isinstance(value, dict) else HIDDEN if is_secret(key, value) else value
        for key, value in table.items()
        if unset or value is not None
    }
