import argparse
import sys
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog
import uvloop

from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES, default_harness
from sidecar.harnesses.harness import Harness
from sidecar.harnesses.log_lines import LogError
from sidecar.paths import locate
from sidecar.replay import summary
from sidecar.replay.progress import Progress
from sidecar.replay.run import replay
from sidecar.replay.timeline import Timeline
from sidecar.settings import load
from sidecar.settings.bridge import bridge_settings
from sidecar.store import Store
from sidecar.terminal import print_json_lines

LOGS_TRIED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", type=Path, metavar="PATH", help="a log, or a folder of them (default: the harness's own)"
    )
    parser.add_argument(
        "--harness", choices=list(HARNESSES), help="whose logs they are (default: told by PATH's lines, or else dsh)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line for each command")
    parser.epilog = "It needs no daemon and leaves the store alone. Try other settings with --config."


def run(options: argparse.Namespace) -> None:
    settings = load(locate(options.config))
    harness = HARNESSES[options.harness]() if options.harness else _author_of(options.path)
    tools = bridge_settings(settings, harness.traits).tools
    source = options.path or harness.log_reader().default_folder()
    # The engine logs a policy's faults. Standard output is for the results.
    structlog.configure([structlog.processors.LogfmtRenderer(key_order=["event"])], logger_factory=_log_to_stderr)
    progress = Progress()
    with (
        TemporaryDirectory(prefix="sidecar-replay-") as scratch,
        Store.open_scratch(Path(scratch, "replay.db")) as store,
        closing(Timeline(harness.log_reader(), harness.traits, tools, progress.complain)) as timeline,
    ):
        with progress:
            _read(harness, source, timeline, progress)
            progress.begin("Replaying", timeline.length)
            faults, needs = uvloop.run(replay(store, settings, timeline, progress.advance))
        if options.json:
            print_json_lines(summary.command_fields(store))
        else:
            sys.stdout.writelines(f"{line}\n" for line in summary.lines(store, settings, timeline.sessions, needs))
    sys.stdout.flush()
    for (policy, fault), times in faults.items():
        print(f"sidecar: the {policy} policy was left out of {times:,} of the events ({fault})", file=sys.stderr)


def _author_of(path: Path | None) -> Harness:
    """The harness that can open one of the first logs at `path`. A pipe can be read only once, so it is dsh's."""
    if not path or not (path.is_dir() or path.is_file()):
        return default_harness()
    for make in HARNESSES.values():
        reader = (harness := make()).log_reader()
        for log in islice(reader.find(path), LOGS_TRIED):
            with suppress(LogError), reader.open(log):
                return harness
    return default_harness()


def _read(harness: Harness, source: Path, timeline: Timeline, progress: Progress) -> None:
    """Adds every log at `source` to the timeline."""
    reader = harness.log_reader()

    def unreadable(error: OSError) -> None:
        progress.complain(Path(error.filename), f"cannot be read: {error.strerror}. It was skipped.")

    progress.begin("Reading logs", sum(1 for _ in reader.find(source)))
    for log in reader.find(source, unreadable):
        timeline.add(log)
        progress.advance(1)
    if not timeline.sessions:
        raise SidecarError(
            f"{source}: no {harness.traits.name} session log to replay; they are named {reader.file_names}"
        )


def _log_to_stderr() -> structlog.PrintLogger:
    return structlog.PrintLogger(sys.stderr)
