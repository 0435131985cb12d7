"""One bridge's spool: a journal of what the daemon has not acknowledged. docs/extending.md has the format.

A frame is written down before it is sent. Whoever takes over sends the same events under the same name and number, and
so the daemon can tell a copy. Of a call's text, only what `for_disk` keeps is written.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sidecar.host.link import spool_folder
from sidecar.host.link.entries import Entry, Frame, dumps
from sidecar.protocol.shell_text import for_disk

REWRITE_BYTES = 24 << 20


@dataclass
class Backlog:
    """What has not been acknowledged."""

    seq: int = 0
    """The number of the latest frame."""
    frames: list[Frame] = field(default_factory=list)
    queue: list[Entry] = field(default_factory=list)


class Spool:
    """Writes and reads one spool. After a failed write it empties the file, which could count events twice."""

    def __init__(self, file: Path, failed: Callable[[str], None] = lambda cause: None) -> None:
        self.file, self._failed = file, failed
        self._handle: int | None = None
        self._number = self._bytes = 0

    @property
    def is_open(self) -> bool:
        return self._handle is not None

    @property
    def is_long(self) -> bool:
        return self.is_open and self._bytes > REWRITE_BYTES

    def read(self) -> Backlog:
        """Reads a file that another process wrote, and opens it for appending. Only this method raises OSError."""
        content = self.file.read_bytes()
        whole = content[: content.rfind(b"\n") + 1]  # its writer may have died in mid-line
        backlog, damaged = self._replay(whole.splitlines())
        self._handle, self._bytes = os.open(self.file, os.O_WRONLY | os.O_APPEND), len(whole)
        os.ftruncate(self._handle, len(whole))
        if damaged:
            backlog.queue = [marked for entry in backlog.queue for marked in _with_gap(entry)]
            self.rewrite(backlog)
        return backlog

    def rewrite(self, backlog: Backlog) -> None:
        """Starts the file afresh."""
        draft = self.file.with_name(f"{self.file.name}.new")
        self._close()
        self._bytes = 0
        try:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            self._write(self._snapshot(backlog))
            draft.rename(self.file)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            self._fail(error)

    def add(self, entry: Entry) -> None:
        if self.is_open:
            self._append(self._record(entry))

    def frame(self, frame: Frame) -> None:
        if self.is_open:
            self._append(_framing(frame))

    def done(self, seq: int) -> None:
        if self.is_open:
            self._append({"done": seq})

    def clear(self) -> None:
        """Leaves an empty file. Should the process die, a drainer then makes up for a last will that may be lost."""
        self._close()
        try:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(self.file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
        except OSError as error:
            self._fail(error)

    def touch(self) -> None:
        with suppress(OSError):
            os.utime(self.file)

    def remove(self) -> None:
        self._close()
        with suppress(OSError):
            self.file.unlink()

    def release(self) -> None:
        """Leaves the file to a drainer."""
        self._close()
        with suppress(OSError):
            spool_folder.release(self.file)

    def _replay(self, lines: list[bytes]) -> tuple[Backlog, bool]:
        entries: dict[int, Entry] = {}
        frames: dict[int, Frame] = {}
        seq, damaged = 0, False
        for line in lines:
            try:
                match json.loads(line):
                    case {"n": int(n), "event": {"type": str(), "session": str(), "turn": int()} as event}:
                        entries[n], self._number = Entry(event, number=n), max(self._number, n)
                    case {"seq": int(seq), "of": list(numbers)}:
                        frames[seq] = Frame(seq, [entries.pop(n) for n in numbers if n in entries])
                    case {"done": int(done)}:
                        frames.pop(done, None)
                    case {"last": int(seq)}:
                        pass
                    case _:
                        damaged = True
            except (ValueError, TypeError, RecursionError):
                damaged = True
        return Backlog(seq, list(frames.values()), list(entries.values())), damaged

    def _snapshot(self, backlog: Backlog) -> Iterator[dict[str, Any]]:
        for frame in backlog.frames:
            if frame.withdrawn or not frame.settled:
                yield from map(self._record, frame.entries)
                yield _framing(frame)
        yield {"last": backlog.seq}
        yield from map(self._record, backlog.queue)

    def _record(self, entry: Entry) -> dict[str, Any]:
        self._number = entry.number = self._number + 1
        return {"n": entry.number, "event": for_disk(entry.event)}

    def _append(self, record: dict[str, Any]) -> None:
        try:
            self._write([record])
        except OSError as error:
            self._fail(error)

    def _write(self, records: Iterable[dict[str, Any]]) -> None:
        assert self._handle is not None
        rest = memoryview("".join(f"{dumps(record)}\n" for record in records).encode())
        self._bytes += len(rest)
        while rest:
            rest = rest[os.write(self._handle, rest) :]

    def _fail(self, error: OSError) -> None:
        self._close()
        try:
            os.truncate(self.file, 0)  # a drainer still makes up for the last will
        except OSError:
            self.remove()
        self._failed(f"cannot write to {self.file.parent}: {error.strerror}")

    def _close(self) -> None:
        if self._handle is not None:
            with suppress(OSError):
                os.close(self._handle)
        self._handle = None


def _framing(frame: Frame) -> dict[str, Any]:
    return {"seq": frame.seq, "of": [entry.number for entry in frame.entries]}


def _with_gap(entry: Entry) -> list[Entry]:
    """Puts a gap before a turn's end, since a damaged line may have belonged to any turn in the file."""
    return [entry.related("gap", lost=1), entry] if entry.event["type"] == "turn_end" else [entry]
