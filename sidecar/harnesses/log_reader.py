"""How a harness's own session logs are read: as the events that its bridge would have sent."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from sidecar.protocol import wire

Complain = Callable[[Path, str], None]
"""Told of a log and what is wrong with it. The text quotes nothing from the log."""


class LogError(Exception):
    """A log cannot be read any further. The text quotes nothing from it."""


class Rewind:
    """Stands among a log's events to withdraw all those before it, such as the ones that a fork inherited."""


class SessionLog(ABC):
    """One open log, which holds one session."""

    session: str
    """The session's id."""
    lines: int
    """How many lines `events` has read."""

    @abstractmethod
    def events(self, tools: Mapping[str, wire.ToolFields], complain: Complain) -> Iterator[wire.Event | Rewind]:
        """Yields all that can be read, once and in bounded memory, and complains of the rest."""


class LogReader(ABC):
    """Finds and opens one harness's logs."""

    file_names: str
    """How the logs are named, for a person who has pointed at a folder without any."""

    @abstractmethod
    def default_folder(self) -> Path:
        """Where the harness keeps its logs. Raises `SidecarError` if that does not exist."""

    @abstractmethod
    def find(self, path: Path, unreadable: Callable[[OSError], None] | None = None) -> Iterator[Path]:
        """The logs at `path`, which is a log or a folder. `unreadable` is told of each folder that is skipped."""

    @abstractmethod
    def open(self, path: Path) -> AbstractContextManager[SessionLog]:
        """Opens a log. Entering raises `LogError` if the file is not one."""
