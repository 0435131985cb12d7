"""Reads a log's lines, plain or compressed, in bounded memory, from its start or from a mark."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import TypeVar

import msgspec
import zstandard
from msgspec import Raw, Struct

T = TypeVar("T")

MAX_LINE_BYTES = 64 << 20
PLAIN_CHUNK = 1 << 18
ZSTD_CHUNK = 1 << 10
"""zstd can grow its input 32,768 times, and one call's output cannot be limited."""
FAULTS = (ValueError, RecursionError, OverflowError)
"""What decoding raises. msgspec's errors are ValueErrors."""


class LogError(Exception):
    """A log cannot be read any further. The text quotes nothing from it."""


class Mark(Struct, gc=False, array_like=True):
    """A line at which reading can be taken up. Every turn before it has ended, and none will be withdrawn."""

    offset: int = 0
    """Of the line, or of a compressed frame that begins with it or an earlier line."""
    lines: int = 0
    """How many come before the offset."""
    skip: int = 0
    """How many lie between the offset and the line."""
    state: str = ""
    """What the harness's reader knew by then."""


class Lines:
    """An open log. Iterating goes on from the last line read, and yields all that it can before it raises LogError."""

    def __init__(self, file: BufferedReader) -> None:
        self.failed = False
        """The system could not read it, so another try may get further."""
        self._file = file
        self._compressed = file.peek(4).startswith(zstandard.FRAME_HEADER)
        self._begin(Mark())

    def __iter__(self) -> Iterator[bytes]:
        return self._lines

    def seek(self, mark: Mark) -> None:
        try:
            self._file.seek(mark.offset)
        except OSError:
            raise LogError("cannot be read: it is not a plain file") from None
        self._begin(mark)
        for _ in range(mark.skip):
            next(self._lines, None)

    def mark(self, state: str) -> Mark:
        """At the line that was read last."""
        before = self._before if self._compressed else self.number - 1
        return Mark(self._offset, before, self.number - 1 - before, state)

    def _begin(self, mark: Mark) -> None:
        self.number = self._before = mark.lines
        self.too_long = ""
        """Names the first line that was passed over."""
        self._offset = mark.offset
        self._lines = self._unpacked() if self._compressed else self._plain()

    def _plain(self) -> Iterator[bytes]:
        read, offset = partial(self._file.readline, MAX_LINE_BYTES), self._offset
        try:
            if not offset and self._file.peek(3).startswith(BOM_UTF8):
                offset += len(self._file.read(3))
            for line in iter(read, b""):
                self.number += 1
                self._offset = offset
                offset += len(line)
                if len(line) < MAX_LINE_BYTES or line.endswith(b"\n"):
                    yield line
                    continue
                self._pass_over()
                while rest := self._file.readline(PLAIN_CHUNK):
                    offset += len(rest)
                    if rest.endswith(b"\n"):
                        break
        except OSError as error:
            raise self._failure(error) from None

    def _unpacked(self) -> Iterator[bytes]:
        try:
            yield from self._split(_decompress(self._file, self._offset))
        except OSError as error:
            raise self._failure(error) from None

    def _split(self, chunks: Iterator[tuple[bytes, int]]) -> Iterator[bytes]:
        line = bytearray()
        for chunk, frame_end in chunks:
            *ended, rest = chunk.split(b"\n")
            for tail in ended:
                self.number += 1
                if len(line) > MAX_LINE_BYTES:
                    self._pass_over()
                else:
                    yield b"".join((line, tail))
                line.clear()
            if len(line) <= MAX_LINE_BYTES:
                line += rest
            if frame_end and not line:
                self._offset, self._before = frame_end, self.number
        self.number += bool(line)
        if len(line) > MAX_LINE_BYTES:
            self._pass_over()
        elif line:
            yield bytes(line)

    def _failure(self, error: OSError) -> LogError:
        self.failed = True
        return LogError(f"cannot be read: {error.strerror}")

    def _pass_over(self) -> None:
        self.too_long = self.too_long or f"line {self.number} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"


@contextmanager
def open_lines(path: Path) -> Iterator[Lines]:
    try:
        file: BufferedReader = BufferedReader(path.open("rb", buffering=0), PLAIN_CHUNK)
    except OSError as error:
        raise LogError(f"cannot be read: {error.strerror}") from None
    with file:
        yield Lines(file)


def decode(decoder: msgspec.json.Decoder[T], text: bytes | str | Raw) -> T:
    """Decodes JSON as JavaScript writes it, or raises one of `FAULTS`."""
    try:
        return decoder.decode(text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError as error:
        if "truncated" in str(error) and len(text) > PLAIN_CHUNK:  # not worth three more copies
            raise
        # A model can write half a surrogate pair, which is logged and msgspec refuses. A bridge sends U+FFFD for it.
        loose = json.dumps(json.loads(text if isinstance(text, str) else bytes(text)), ensure_ascii=False)
        return decoder.decode(loose.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def to_ms(time: datetime) -> int:
    """Raises ValueError for a time that no log can hold."""
    at = round(time.timestamp() * 1000)
    if not 0 <= at < 2**45:
        raise ValueError("the time is out of range")
    return at


def _decompress(file: BufferedReader, offset: int) -> Iterator[tuple[bytes, int]]:
    """Each piece with the offset at which it ends a frame, or 0."""
    # `stream_reader` reads across frames too, but takes a torn last frame for the end of the file.
    context, frame = zstandard.ZstdDecompressor(), None
    try:
        while chunk := file.read(ZSTD_CHUNK):
            offset += len(chunk)
            while chunk:
                frame = frame or context.decompressobj()
                piece = frame.decompress(chunk)
                chunk, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
                yield piece, 0 if frame else offset - len(chunk)
    except zstandard.ZstdError:
        raise LogError("damaged: a compressed frame cannot be read") from None
    if frame:
        raise LogError("torn: it ends inside a compressed frame")
