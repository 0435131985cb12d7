"""Stands in for the programs that keep a machine awake, so that no test touches the real machine's sleep."""

from sidecar.daemon.keep_awake import PROGRAMS


class Inhibitor:
    """Notes its arguments while it runs its command. It is the first of `PROGRAMS`, so no real one is looked for."""

    def __init__(self, folder, name=next(iter(PROGRAMS))):  # noqa: B008
        folder.mkdir(exist_ok=True)
        self._program, self._note = folder / name, folder / "held"
        self._write(
            f'echo "$@" > {self._note}\nwhile [ "${{1#-}}" != "$1" ]; do shift; done\n/bin/"$@"\n/bin/rm {self._note}'
        )

    def refuse(self):
        self._write("echo 'Failed to inhibit: Access denied' >&2; exit 1")

    @property
    def holds(self):
        return self._note.exists()

    def _write(self, script):
        self._program.write_text(f"#!/bin/sh\n{script}\n")
        self._program.chmod(0o755)
