"""Reads one of dsh-turnkeeper's JSON Lines files, of any length, one checked line at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from sidecar.days import EPOCH
from sidecar.harnesses.dsh.plugins.sources import MAX_BYTES, Faults, Location
from sidecar.settings.checks import problems

L = TypeVar("L", bound=msgspec.Struct)

LINE_START = '{"at":'

Time = Annotated[datetime, msgspec.Meta(tz=True, description='a time with its zone, as "2026-11-03T08:15:42.120Z"')]
Progress = Callable[[str, int, int], None]
"""Is told what is being done, how much of it is done, and how much there is in all."""


def to_ms(time: datetime) -> int:
    return (time - EPOCH) // timedelta(milliseconds=1)


def read_lines(file: Path, kind: type[L], faults: Faults, progress: Progress) -> Iterator[tuple[L, Location]]:
    for text, place in _lines(file, faults, progress):
        try:
            yield _decoded(text, kind), place
        except ValueError as error:
            faults.add(place, str(error))
            # A torn line has no line break, so the plugin's next record was appended to it.
            if (start := text.rfind(LINE_START)) > 0:
                with suppress(ValueError):
                    yield _decoded(text[start:], kind), place


def checked(fields: Any, kind: type[L]) -> L:
    """Converts an object, or raises ValueError with every cause. Nulls and unknown fields are ignored."""
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object in { }")
    known = {name: fields[name] for name in kind.__struct_encode_fields__ if fields.get(name) is not None}
    try:
        return msgspec.convert(known, kind, strict=False)  # the plugin reads 8.0 and "8" as 8
    except msgspec.ValidationError:
        raise ValueError("; ".join(problems(known, kind))) from None


def _decoded(text: str, kind: type[L]) -> L:
    try:
        fields = msgspec.json.decode(text)
    except UnicodeError:
        raise ValueError("the line is torn, or not UTF-8 text") from None
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("the line is torn, or not JSON") from None
    return checked(fields, kind)


def _lines(file: Path, faults: Faults, progress: Progress) -> Iterator[tuple[str, Location]]:
    task = f"Reading {file.name}"
    try:
        size = file.stat().st_size
        with file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:  # a bad byte spoils only its line
            for number, text in enumerate(iter(lambda: lines.readline(MAX_BYTES), ""), 1):
                if len(text) == MAX_BYTES:
                    faults.add(Location(file, number), "the line is longer than the limit of 1 MiB")
                    while text and not text.endswith("\n"):
                        text = lines.readline(MAX_BYTES)
                elif text.strip():
                    yield text, Location(file, number)
                if number % 1000 == 0:
                    progress(task, os.lseek(lines.fileno(), 0, os.SEEK_CUR), size)
        progress(task, size, size)
    except FileNotFoundError:
        pass
    except OSError as error:
        faults.add(Location(file), f"cannot read it: {error.strerror}")
