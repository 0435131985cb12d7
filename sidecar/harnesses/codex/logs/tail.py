"""Finds lines in a transcript that Codex is still writing, for the live adapter."""

from contextlib import suppress

from sidecar.harnesses.codex.logs.entries import Header, TurnStart, decode_line
from sidecar.harnesses.log_tail import length_of, mapped, read_lines


def header_of(path: str) -> Header | None:
    """Returns the transcript's first line, if that has been written."""
    first = [line.data for _, line in read_lines(path, 0, 1, decode_line) if line] if length_of(path) else []
    return first[0] if first and isinstance(first[0], Header) else None


def first_line_with(path: str, text: bytes) -> bytes:
    """Returns the first line that holds the text, from its start up to that text, or b"" if none does."""
    with suppress(OSError, ValueError), mapped(path) as content:
        if (found := content.find(text)) >= 0:
            return content[content.rfind(b"\n", 0, found) + 1 : found + len(text)]
    return b""


def start_of_turn(path: str, turn_id: str, before: int) -> int | None:
    """Returns the offset of a turn's first line, if it is the last turn to start before that offset."""
    if not length_of(path):
        return None
    with suppress(OSError, ValueError):
        with mapped(path) as content:
            found = content.rfind(b'"type":"task_started"', 0, before)
            start = content.rfind(b"\n", 0, max(0, found)) + 1
        for _, line in read_lines(path, start, start + 1, decode_line):
            if line and isinstance(line.data, TurnStart) and line.data.turn_id == turn_id:
                return start
    return None
