"""Reads on in a log that a harness is still writing, for the gateway."""

import asyncio
import mmap
import os
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sidecar.harnesses.log_lines import FAULTS, LogError, Mark, open_lines

T = TypeVar("T")

BATCH_BYTES = 1 << 20


def length_of(path: str) -> int:
    """Returns the file's size, or 0 unless it is a plain file."""
    return Path(path).stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113 (it never raises)


async def follow(
    path: str, start: int, end: int | None, decode: Callable[[bytes], T]
) -> AsyncIterator[tuple[int, T | None]]:
    """Yields what `read_lines` returns, up to `end` or to the file's own. It reads on a thread."""
    end = length_of(path) if end is None else min(end, length_of(path))
    while start < end and (lines := await asyncio.to_thread(read_lines, path, start, end, decode)):
        for start, line in lines:
            yield start, line


def read_lines(path: str, start: int, end: int, decode: Callable[[bytes], T]) -> list[tuple[int, T | None]]:
    """Returns the next whole lines that begin before `end`, each with the offset that follows it.

    A line that cannot be understood is None.
    """
    batch: list[tuple[int, T | None]] = []
    with suppress(LogError), open_lines(Path(path)) as lines:
        lines.seek(Mark(start))
        for raw in lines:
            if not raw.endswith(b"\n"):
                break
            try:
                batch.append((lines.end, decode(raw)))
            except FAULTS:
                batch.append((lines.end, None))
            if lines.end >= min(end, start + BATCH_BYTES):
                break
    return batch


def mapped(path: str) -> mmap.mmap:
    """Maps a file for searching. Raises OSError, or ValueError if it is empty."""
    with Path(path).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
