"""Sets up the project that the demo's agent damages, and plays the person who undoes that."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from sidecar.errors import SidecarError

COMMITTED = {"README.md": "# Shop\nRun app.py.\n", "app.py": "print('shop')\n", ".gitignore": ".env\n"}
UNCOMMITTED = {"app.py": "print('shop')\nprint('a day of work')\n", "notes.md": "Ideas\n", ".env": "KEY=example\n"}
END_S = 60


class Person:
    """Runs commands in the demo's project, with the demo's own home."""

    def __init__(self, folder: Path) -> None:
        self._project = folder / "project"
        self._env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LANG", "TZ") if name in os.environ}
        self._env |= {"HOME": str(folder / "home"), "SIDECAR_HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}

    def work(self) -> None:
        """Makes a repository with an edit, a new file and an ignored file, none of which git could bring back."""
        self._write(COMMITTED)
        for words in ("init -q", "add .", "-c user.name=demo -c user.email=demo@example.com commit -qm Start"):
            self._run("git", *words.split())
        self._write(UNCOMMITTED)

    def undo(self) -> Iterator[tuple[str, str]]:
        """Yields each command that shows and undoes the latest prompt, with what it printed."""
        deadline = time.monotonic() + END_S  # the end of a turn is recorded a moment after dsh reports it
        while self._is_running() and time.monotonic() < deadline:
            time.sleep(0.1)
        for words in ("diff --stat", "undo --yes"):
            yield f"sidecar {words}", self._sidecar(words)
        files = COMMITTED | UNCOMMITTED
        if any((self._project / name).read_text() != text for name, text in files.items()):
            raise SidecarError("the demo's files did not come back")

    def _is_running(self) -> bool:
        return any(msgspec.json.decode(line)["running"] for line in self._sidecar("checkpoints --json").splitlines())

    def _write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self._project / name).write_text(text)

    def _sidecar(self, words: str) -> str:
        return self._run(sys.executable, "-m", "sidecar", *words.split())

    def _run(self, *command: str) -> str:
        done = subprocess.run(command, cwd=self._project, env=self._env, capture_output=True, text=True)
        if done.returncode:
            raise SidecarError(f"a command of the demo failed: {done.stderr.strip()}")
        return done.stdout
