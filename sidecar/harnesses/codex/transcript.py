"""Reads on in a transcript that is still being written, in bounded memory."""

import os
from pathlib import Path

from sidecar.harnesses.codex.lines import Line, decode

BATCH_BYTES = 1 << 20
MAX_LINE_BYTES = 8 << 20
"""No line with usage or a turn's bounds comes near it. A longer one is passed over."""


def length_of(path: str) -> int:
    """0 unless it is a plain file."""
    return Path(path).stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113


def read_lines(path: str, start: int, end: int) -> list[tuple[int, Line | None]]:
    """The next whole lines that begin before `end`, each with the offset that follows it."""
    lines: list[tuple[int, Line | None]] = []
    with Path(path).open("rb") as file:
        file.seek(start)
        while file.tell() < min(end, start + BATCH_BYTES):
            raw = tail = file.readline(MAX_LINE_BYTES)
            while len(tail) == MAX_LINE_BYTES and not tail.endswith(b"\n"):
                tail = file.readline(MAX_LINE_BYTES)
            if not tail.endswith(b"\n"):
                break
            lines.append((file.tell(), decode(raw) if raw is tail else None))
    return lines


def parent_of(path: str) -> str | None:
    """The thread that spawned this one."""
    first = [line for _, line in read_lines(path, 0, 1) if line] if length_of(path) else []
    return first[0].payload.parent_thread_id if first else None
