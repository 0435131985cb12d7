"""The file in which a job's bridges and shims note what the daemon cannot know: each line is a loading or a fault."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

LOADED = "loaded"
REFUSED = "refused: "


class Report(NamedTuple):
    loaded: bool
    unguarded: str
    """Why some of the job ran unguarded."""
    refused: str
    """Why one of its runs was not started, or was ended."""


def report_file(folder: Path) -> Path:
    return folder / "report"


def note_refusal(folder: Path, reason: str) -> None:
    """Tells the person and the job that a run which cannot be guarded was refused."""
    print(f"sidecar: {reason}", file=sys.stderr)
    with suppress(OSError), report_file(folder).open("a", errors="replace") as file:
        file.write(f"{REFUSED}{' '.join(reason.split())}\n")


def read_report(folder: Path) -> Report:
    file = report_file(folder)
    lines = file.read_text(errors="replace").splitlines() if file.exists() else []
    faults = (line.partition(": ")[2] or line for line in lines if line != LOADED and not line.startswith(REFUSED))
    refusals = (line.removeprefix(REFUSED).rstrip(".") for line in lines if line.startswith(REFUSED))
    return Report(LOADED in lines, next(faults, ""), next(refusals, ""))
