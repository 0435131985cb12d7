"""Puts a small script on a job's PATH in place of each harness and package runner, to guard what scripts start.

A shim runs this module, which prints the guarded command line, and then becomes that command.
"""

import os
import shlex
import shutil
import sys
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES
from sidecar.harnesses.harness import Harness
from sidecar.job.command_line import PACKAGE_RUNNERS, guard_command
from sidecar.job.ending import UNGUARDED
from sidecar.job.report import note_refusal

SHIMS = "sidecar-shims"
SHIM = """#!/bin/sh
case "$*" in {patterns})
  command=$({guard} {program} "$@") || exit
  eval "exec $command"
esac
exec {program} "$@"
"""


def write_shims(folder: Path, harnesses: list[Harness]) -> str:
    """Writes a shim for each such program that is on PATH, and returns the job's PATH. An outer job's shims go."""
    path = os.pathsep.join(entry for entry in os.get_exec_path() if Path(entry).name != SHIMS)
    programs = [harness.program for harness in harnesses]
    guard = shlex.join([sys.executable, "-P", "-m", __name__, str(folder)])
    (folder / SHIMS).mkdir()
    for name in (*programs, *PACKAGE_RUNNERS):
        if program := shutil.which(name, path=path):
            # Python is slow to start, and most calls of a package runner name no harness.
            patterns = "*" if name in programs else "|".join(f"*{each}*" for each in programs)
            script = SHIM.format(patterns=patterns, guard=guard, program=shlex.quote(str(Path(program).absolute())))
            (folder / SHIMS / name).write_bytes(os.fsencode(script))
            (folder / SHIMS / name).chmod(0o700)
    return f"{folder / SHIMS}{os.pathsep}{path}"


def main() -> int:
    folder, command = Path(sys.argv[1]), sys.argv[2:]
    try:
        guarded = guard_command(command, [load() for load in HARNESSES.values()], folder)
    except SidecarError as error:
        note_refusal(folder, str(error))
        return UNGUARDED
    sys.stdout.buffer.write(os.fsencode(shlex.join(guarded)))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
