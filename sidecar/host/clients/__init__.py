"""The programs that are installed into harnesses and call the gateway. They run without this package."""

import os
import shlex
import sys
from pathlib import Path

from sidecar.protocol import shell_text

LAUNCHER = "sidecar_hook.sh"
JOB_VARIABLES = "variables.sh"
"""Beside a job's hook folders. It sets the job's variables again, since a harness may keep them from its hooks."""


def hook_command(folder: Path, *arguments: str, failed: int | None = None) -> str:
    """Returns the shell command that runs the hook in a folder.

    It names no Python, so a harness's trust in it outlasts an upgrade. With `exec`, the hook's parent is the harness
    under any shell. If the files are gone or damaged it exits with 1, or with `failed`: a harness takes some statuses
    for a denial. `arguments` are words of the shell, which reach the dialect through `notes.hook_arguments`.
    """
    script = f'test -r "$0/{LAUNCHER}" && . "$0/{LAUNCHER}"'
    if failed is not None:
        script = f'export SIDECAR_HOOK_FAILED={failed}; trap "exit {failed}" EXIT; {script}'
    return " ".join(["exec", shlex.join(["/bin/sh", "-c", script, str(folder)]), *arguments])


def lay_job_variables(folder: Path, environment: dict[str, str]) -> None:
    ours = {name: shlex.quote(value) for name, value in environment.items() if name.startswith("SIDECAR_")}
    (folder / JOB_VARIABLES).write_bytes(os.fsencode("".join(f"export {name}={ours[name]}\n" for name in ours)))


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
    code = (
        "import posix, sys; "
        "sys.excepthook = lambda *error: (sys.__excepthook__(*error), posix._exit(${SIDECAR_HOOK_FAILED:-1})); "
        "sys.path.insert(0, sys.argv[1]); import sidecar_hook; sidecar_hook.main()"
    )
    return os.fsencode(
        f'if test -r "$0/../{JOB_VARIABLES}"; then . "$0/../{JOB_VARIABLES}"; fi\n'
        f"for python in {pythons}; do\n"
        f'    if command -v "$python" >/dev/null; then exec "$python" -I -S -c "{code}" "$0" "$@"; fi\n'
        "done\n"
        "echo 'dsh-sidecar is not guarding: its hook finds no Python. Install dsh-sidecar again.' >&2\n"
        "exit 1\n"
    )
