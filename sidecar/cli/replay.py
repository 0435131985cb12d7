"""`sidecar replay`: runs the policies over a harness's past logs, and prints what they would have done."""

import argparse
import sys
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES
from sidecar.harnesses.log_lines import LogError
from sidecar.harnesses.log_reader import LogReader, no_logs
from sidecar.paths import locate
from sidecar.replay import summary
from sidecar.replay.progress import Progress
from sidecar.replay.run import replay
from sidecar.replay.timeline import Source, Timeline
from sidecar.settings import load
from sidecar.settings.bridge import bridge_settings
from sidecar.store import Store
from sidecar.terminal import print_json_lines

LOGS_TRIED = 20


def add_replay(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", type=Path, metavar="PATH", help="a log, or a folder of them (default: every harness's own)"
    )
    parser.add_argument(
        "--harness", choices=list(HARNESSES), help="read only this one's (default: all, or the one that wrote PATH)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line for each command")
    parser.epilog = "It needs no daemon and leaves the store alone. Try other settings with --config."


def run_replay(options: argparse.Namespace) -> None:
    settings = load(locate(options.config))
    harnesses = [make() for name, make in HARNESSES.items() if options.harness in (None, name)]
    known = [Source(each.log_reader(), each.traits, bridge_settings(settings, each.traits).tools) for each in harnesses]
    sources = _choose(known, options.path)
    progress = Progress()
    with (
        TemporaryDirectory(prefix="sidecar-replay-") as scratch,
        Store.open_scratch(Path(scratch, "replay.db")) as store,
        closing(Timeline(partial(_complain, progress))) as timeline,
    ):
        with progress:
            for source in sources:
                timeline.add_all(source, options.path or source.reader.home, progress.show)
            if not timeline.sessions:
                raise _nothing_to_replay(known, options.path)
            replaying = partial(progress.show, "Replaying", total=timeline.length)
            faults, needs = uvloop.run(replay(store, settings, timeline, replaying))
        if options.json:
            print_json_lines(summary.command_fields(store))
        else:
            sys.stdout.writelines(f"{line}\n" for line in summary.lines(store, settings, timeline.sessions, needs))
    sys.stdout.flush()
    for (policy, fault), times in faults.items():
        print(f"sidecar: the {policy} policy was left out of {times:,} of the events ({fault})", file=sys.stderr)


def _choose(known: list[Source], path: Path | None) -> list[Source]:
    """Picks the harness that wrote the logs at `path` or, with no path, each harness that has logs."""
    if path:
        return [next((source for source in known if _can_open(source.reader, path)), known[0])]
    return [source for source in known if source.reader.has_logs()]


def _can_open(reader: LogReader, path: Path) -> bool:
    """Tells whether one of the first logs at `path` is that harness's. A pipe reads only once, so it is not tried."""
    if path.is_dir() or path.is_file():
        for log in islice(reader.find(path), LOGS_TRIED):
            with suppress(LogError), reader.open(log):
                return True
    return False


def _complain(progress: Progress, path: Path, problem: str) -> None:
    progress.say(f"sidecar: {path}: {problem}")


def _nothing_to_replay(known: list[Source], path: Path | None) -> SidecarError:
    readers = [source.reader for source in known]
    kinds = " or ".join(f"{reader.title} ({reader.file_names})" for reader in readers)
    return SidecarError(f"{path}: found no session log of {kinds}") if path else no_logs(readers)
