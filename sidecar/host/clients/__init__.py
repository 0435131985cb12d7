"""The programs that are installed into harnesses and call the gateway. They run without this package."""

import os
import shlex
import sys
from pathlib import Path

from sidecar.protocol import shell_text

LAUNCHER = "sidecar_hook.sh"


def hook_command(folder: Path) -> str:
    """Returns the shell command that runs the hook in a folder.

    It names no Python, so a harness's trust in it outlasts an upgrade. With `exec`, the hook's parent is the harness
    under any shell. If the files are gone it exits with 1: other statuses would deny every call.
    """
    return "exec " + shlex.join(["/bin/sh", "-c", f'test -r "$0/{LAUNCHER}" && . "$0/{LAUNCHER}"', str(folder)])


def hook_files(dialect: Path) -> dict[str, bytes]:
    """Returns the files of the command hook, by their names in a hook folder. They need only the standard library."""
    shared = [Path(__file__).with_name(name) for name in ("sidecar_hook.py", "offline.py", "notes.py")]
    shared.append(Path(shell_text.__file__))
    return {file.name: file.read_bytes() for file in shared} | {
        "dialect.py": dialect.read_bytes(),
        LAUNCHER: _launcher(),
    }


def _launcher() -> bytes:
    """Returns the script that starts the hook with the first Python that is still there."""
    pythons = shlex.join([os.path.realpath(sys.executable), sys.executable, "python3", "/usr/bin/python3"])
    code = "import sys; sys.path.insert(0, sys.argv[1]); import sidecar_hook; sidecar_hook.main()"
    return os.fsencode(
        f"for python in {pythons}; do\n"
        f'    if command -v "$python" >/dev/null; then exec "$python" -I -S -c "{code}" "$0"; fi\n'
        "done\n"
        "echo 'dsh-sidecar is not guarding: its hook finds no Python. Install dsh-sidecar again.' >&2\n"
        "exit 1\n"
    )
