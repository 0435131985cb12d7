"""Reads on in a transcript that Codex is still writing, for the live adapter."""

import mmap
import os
from contextlib import suppress
from pathlib import Path

from sidecar.harnesses.codex.logs.entries import Header, Line, TurnStart, decode_line
from sidecar.harnesses.log_lines import FAULTS, LogError, Mark, open_lines

BATCH_BYTES = 1 << 20


def length_of(path: str) -> int:
    """Returns the file's size, or 0 unless it is a plain file."""
    return Path(path).stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113 (it never raises)


def read_lines(path: str, start: int, end: int) -> list[tuple[int, Line | None]]:
    """Returns the next whole lines that begin before `end`, each with the offset that follows it.

    A line that cannot be understood is None.
    """
    batch: list[tuple[int, Line | None]] = []
    with suppress(LogError), open_lines(Path(path)) as lines:
        lines.seek(Mark(start))
        for raw in lines:
            if not raw.endswith(b"\n"):
                break
            try:
                batch.append((lines.end, decode_line(raw)))
            except FAULTS:
                batch.append((lines.end, None))
            if lines.end >= min(end, start + BATCH_BYTES):
                break
    return batch


def header_of(path: str) -> Header | None:
    """Returns the transcript's first line, if that has been written."""
    first = [line.data for _, line in read_lines(path, 0, 1) if line] if length_of(path) else []
    return first[0] if first and isinstance(first[0], Header) else None


def first_line_with(path: str, text: bytes) -> bytes:
    """Returns the first line that holds the text, from its start up to that text, or b"" if none does."""
    with suppress(OSError, ValueError), _mapped(path) as content:
        if (found := content.find(text)) >= 0:
            return content[content.rfind(b"\n", 0, found) + 1 : found + len(text)]
    return b""


def start_of_turn(path: str, turn_id: str, before: int) -> int | None:
    """Returns the offset of a turn's first line, if it is the last turn to start before that offset."""
    if not length_of(path):
        return None
    with suppress(OSError, ValueError):
        with _mapped(path) as content:
            found = content.rfind(b'"type":"task_started"', 0, before)
            start = content.rfind(b"\n", 0, max(0, found)) + 1
        for _, line in read_lines(path, start, start + 1):
            if line and isinstance(line.data, TurnStart) and line.data.turn_id == turn_id:
                return start
    return None


def _mapped(path: str) -> mmap.mmap:
    with Path(path).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
