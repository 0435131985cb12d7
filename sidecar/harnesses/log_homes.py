"""Remembers the folders that `sidecar install` put a bridge in. The daemon reads the logs of those, and no others.

A service lacks the variables of the person's shell, so it could not find the folders itself.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from sidecar.days import now_ms
from sidecar.harnesses import HARNESSES
from sidecar.paths import Paths, write_atomically
from sidecar.settings.schema import Core

if TYPE_CHECKING:
    from sidecar.harnesses.log_reader import LogReader


class LogHome(msgspec.Struct, frozen=True):
    harness: str
    folder: str
    since: int
    """When the bridge was first installed there."""

    def reader(self) -> "LogReader":
        return type(HARNESSES[self.harness]().log_reader())(Path(self.folder))


class LogRequest(msgspec.Struct):
    """Asks the importer's process to read some logs of one folder."""

    home: LogHome
    logs: list[bytes]
    settings: Core
    settings_file: str
    data: str
    estimates_unpriced: bool


def log_homes(paths: Paths) -> list[LogHome]:
    try:
        homes = msgspec.json.decode(_file(paths).read_bytes(), type=list[LogHome])
    except (OSError, ValueError):
        return []
    return [home for home in homes if home.harness in HARNESSES]


def note_log_home(paths: Paths, harness: str, folder: Path, *, read: bool) -> None:
    """Adds the folder to those whose logs are read, or without `read` takes it out."""
    homes, name = log_homes(paths), str(folder.resolve())
    others = [home for home in homes if (home.harness, home.folder) != (harness, name)]
    if read != (others != homes):
        wanted = [*others, LogHome(harness, name, now_ms())] if read else others
        write_atomically(_file(paths), msgspec.json.encode(wanted))


def _file(paths: Paths) -> Path:
    return paths.data / "log-homes.json"
