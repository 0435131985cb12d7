"""The base classes that read a harness's session logs, as the events that its bridge would have sent."""

import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.harnesses.log_lines import FAULTS, Lines, LogError, Mark, open_lines
from sidecar.host.workspace.projects import project_of
from sidecar.protocol import wire

SUFFIXES = (".jsonl", ".jsonl.zstd", ".jsonl.zst")
EDGE_BYTES = 4096
OWN_DENIAL = re.compile(rb"This call did not run\.|Denied by dsh-sidecar")
"""Finds the sidecar's denial in a result, where a log keeps only the text."""

REMAINDER = "remainder"
"""The purpose of usage that a log gives only as a session's total. A bridge charges it to the turns that it was for."""

Complain = Callable[[Path, str], None]
"""Told of a log and what is wrong with it. The text quotes nothing from the log."""
Tools = Mapping[str, wire.ToolFields] | None
"""None where only the ledger is wanted. Calls and results then have no digests or arguments."""


class LogStatus(NamedTuple):
    """What tells that a log has changed."""

    size: int
    """0 if there is nothing to read."""
    modified: int
    """In nanoseconds."""


class Rewind:
    """Stands among a log's events to withdraw all those before it, such as the ones that a fork inherited."""


class Reply(Struct, gc=False):
    """A model's reply that other logs may hold too, under the same id. The calls that follow it are its own."""

    id: str
    done: wire.ModelDone
    step: wire.Step | None = None


Item = wire.Event | Reply | Rewind | Mark


class Transcript(ABC):
    """Reads one log's lines in order, and keeps what is needed to turn the next one into events."""

    events: list[Item]
    """The reader takes them from here."""

    @abstractmethod
    def read(self, line: bytes) -> None:
        """Adds the line's events to `events`, or raises one of `FAULTS` if it cannot be understood."""

    @abstractmethod
    def close(self) -> str | None:
        """Ends the turns that the log leaves running. Returns what is wrong with the log as a whole."""


class SessionLog(ABC):
    """One open log. It holds one session, and perhaps some of its subagents."""

    session: str
    """The session's id."""
    order: tuple[int, ...]
    """Sorts an original before its forks, and a parent before its subagents. Mostly it is the first line's time."""

    def __init__(self, path: Path, lines: Lines) -> None:
        """Reads the head of the log. Raises `LogError` if the file is not one of this harness's."""
        self.path, self.lines = path, lines

    @abstractmethod
    def transcript(self, tools: Tools, state: str) -> Transcript:
        """Makes the reader of its lines. `state` is that of the `Mark` at which reading begins, or empty."""

    def events(self, tools: Tools, complain: Complain, since: Mark | None = None) -> Iterator[Item]:
        """Yields all that can be read, once and in bounded memory, and complains of the rest."""
        lines, done = self.lines, "imported" if tools is None else "replayed"
        transcript = self.transcript(tools, since.state if since else "")
        events, read = transcript.events, transcript.read
        bad_lines = first_bad_line = 0
        try:
            if since:
                lines.seek(since)
            for line in lines:
                try:
                    read(line)
                except FAULTS:
                    if line.strip():
                        bad_lines += 1
                        first_bad_line = first_bad_line or lines.number
                if events:
                    yield from events
                    events.clear()
        except LogError as error:
            complain(self.path, f"{error}. It was {done} up to line {lines.number}.")
        fault = transcript.close()
        yield from events
        if lines.too_long:
            complain(self.path, f"{lines.too_long}. The rest was {done}.")
        if bad_lines:
            more = f", and {bad_lines - 1:,} more" if bad_lines > 1 else ""
            complain(self.path, f"line {first_bad_line} is torn or has an unknown shape{more}. The rest was {done}.")
        if fault:
            complain(self.path, fault)


class LogReader:
    """Finds and opens one harness's logs, by default those of one home."""

    title: str
    variable: str
    """The environment variable that names the home."""
    folders: tuple[str, ...]
    """Those of a home that hold logs."""
    file_names: str
    """How the logs are named, for a person who has pointed at a folder without any."""
    log: type[SessionLog]
    copies_replies = False
    """A fork copies its original's replies and does not say so. Each reply then comes as a `Reply`."""

    def __init__(self, home: Path) -> None:
        self.home = home

    def has_logs(self) -> bool:
        return any(os.path.isdir(self.home / name) for name in self.folders)  # noqa: PTH112 (it never raises)

    def find(self, path: Path, complain: Complain | None = None) -> Iterator[Path]:
        """Yields the logs at `path`, which is a log, a home or any folder with logs in it."""

        def unreadable(error: OSError) -> None:
            if complain:
                complain(Path(error.filename), f"cannot be read: {error.strerror}. It was skipped.")

        if not path.exists():
            raise SidecarError(f"{path}: no such file or folder")
        if not path.is_dir():
            yield path
            return
        for top in [path / name for name in self.folders if (path / name).is_dir()] or [path]:
            for folder, folders, names in os.walk(top, onerror=unreadable):
                folders.sort()
                logs = (Path(folder, name) for name in self.choose(sorted(names)))
                yield from (log for log in logs if not log.is_fifo())

    def status(self, path: Path) -> LogStatus:
        """Raises OSError, as `edges` does, if the log cannot be reached."""
        found = path.stat()
        return LogStatus(found.st_size if stat.S_ISREG(found.st_mode) else 0, found.st_mtime_ns)

    def edges(self, path: Path, size: int) -> bytes:
        """Returns the two ends of a log's first `size` bytes, which stay the same while it only grows."""
        length = min(size, EDGE_BYTES)
        with path.open("rb", buffering=0) as file:
            return file.read(length) + os.pread(file.fileno(), length, size - length)

    def in_order(self, paths: Iterable[Path], complain: Complain) -> list[Path]:
        """Sorts logs for reading, and leaves out other files. A reply counts in the first log that has it."""
        orders = {}
        for path in paths:
            try:
                with self.open(path) as log:
                    orders[path] = log.order
            except LogError as error:
                complain(path, f"{error}. It was skipped.")
        return sorted(orders, key=orders.__getitem__)

    def choose(self, names: list[str]) -> list[str]:
        """Returns the logs among one folder's files."""
        return [name for name in names if name.endswith(SUFFIXES)]

    @contextmanager
    def open(self, path: Path) -> Iterator[SessionLog]:
        """Opens a log. Entering raises `LogError` if the file is not a log of this harness."""
        with open_lines(path) as lines:
            yield self.log(path, lines)


def no_logs(readers: Iterable[LogReader]) -> SidecarError:
    """Returns the error that says where each reader looked, and how to point it elsewhere."""
    places = [f"{reader.home / reader.folders[0]} (set {reader.variable})" for reader in readers]
    return SidecarError(f"found no session logs in {' or '.join(places)}")


@lru_cache(1024)
def place_of(workspace: str) -> dict[str, str]:
    """Returns the fields of a `wire.Session` that follow from its folder, which may be gone or elsewhere."""
    if workspace.startswith("/") and "\0" not in workspace:
        return {"workspace": workspace, "project": project_of(workspace)}
    windows = workspace[1:2] == ":" or workspace.startswith("\\\\")
    return {"workspace": workspace, "platform": "windows" if windows else "posix"}
