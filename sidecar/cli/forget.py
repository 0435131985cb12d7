import argparse
from pathlib import Path

from policies.units import counted
from sidecar.client import tell
from sidecar.terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", type=Path, metavar="DIR", help="only those of the project in this folder")
    parser.epilog = "Each may then run in the foreground again. The ledger and the budgets stay as they are."


def run(options: argparse.Namespace) -> None:
    folder: Path | None = options.project and options.project.expanduser()
    # A harness names a project by the path that it was given, which may or may not lead through a link.
    projects = {str(folder.absolute()), str(folder.resolve())} if folder else {None}
    count = sum(tell(options.config, "forget", project=project)["commands"] for project in projects)
    where = f" in {plain(str(folder.resolve()))}" if folder else ""
    print(f"Forgot {counted(count, 'slow command')}{where}." if count else f"No command is known as slow{where}.")
