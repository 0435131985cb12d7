import argparse
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog
import uvloop

from sidecar.errors import SidecarError
from sidecar.harnesses.dsh.logs.files import find_logs
from sidecar.paths import dsh_home, locate
from sidecar.replay import summary
from sidecar.replay.progress import Progress
from sidecar.replay.run import replay
from sidecar.replay.timeline import Timeline
from sidecar.settings import load
from sidecar.settings.bridge import bridge_settings
from sidecar.store import Store
from sidecar.terminal import print_json_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", type=Path, metavar="PATH", help="a log, or a folder of them (default: all in $DSH_HOME)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line for each command")
    parser.epilog = "It needs no daemon and leaves the store alone. Try other settings with --config."


def run(options: argparse.Namespace) -> None:
    settings = load(locate(options.config))
    source = options.path or dsh_home() / "sessions"
    if not (options.path or source.exists()):
        raise SidecarError(f"{source}: dsh has no logs here; name their folder, or set DSH_HOME")
    # The engine logs a policy's faults. Standard output is for the results.
    structlog.configure([structlog.processors.LogfmtRenderer(key_order=["event"])], logger_factory=_log_to_stderr)
    progress = Progress()
    with (
        TemporaryDirectory(prefix="sidecar-replay-") as scratch,
        Store.open_scratch(Path(scratch, "replay.db")) as store,
        closing(Timeline(bridge_settings(settings).tools, progress.complain)) as timeline,
    ):
        with progress:
            _read(source, timeline, progress)
            progress.begin("Replaying", timeline.length)
            faults, needs = uvloop.run(replay(store, settings, timeline, progress.advance))
        if options.json:
            print_json_lines(summary.command_fields(store))
        else:
            sys.stdout.writelines(f"{line}\n" for line in summary.lines(store, settings, timeline.sessions, needs))
    sys.stdout.flush()
    for (policy, fault), times in faults.items():
        print(f"sidecar: the {policy} policy was left out of {times:,} of the events ({fault})", file=sys.stderr)


def _read(source: Path, timeline: Timeline, progress: Progress) -> None:
    def unreadable(error: OSError) -> None:
        progress.complain(Path(error.filename), f"cannot be read: {error.strerror}. It was skipped.")

    progress.begin("Reading logs", sum(1 for _ in find_logs(source)))
    for log in find_logs(source, unreadable):
        timeline.add(log)
        progress.advance(1)
    if not timeline.sessions:
        raise SidecarError(f"{source}: no dsh session log to replay; they are named session.v4.jsonl[.zstd]")


def _log_to_stderr() -> structlog.PrintLogger:
    return structlog.PrintLogger(sys.stderr)
