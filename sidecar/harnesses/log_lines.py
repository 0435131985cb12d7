"""Reads a log's lines, plain or compressed with zstd, in bounded memory, from its start or from a mark."""

import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import zstandard
from msgspec import Raw, Struct

T = TypeVar("T")

MAX_LINE_BYTES = 64 << 20
BUFFER_BYTES = 1 << 18
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
COMPRESSED_BYTES = 1024
"""Are decompressed at a time. They give 32 MiB at most."""
FAULTS = (ValueError, RecursionError, OverflowError)
"""What decoding raises. msgspec's errors are ValueErrors."""


class LogError(Exception):
    """A log cannot be read any further. The text quotes nothing from it."""


class Mark(Struct, gc=False, array_like=True):
    """A line at which reading can be taken up. Every turn before it has ended, and none will be withdrawn."""

    offset: int = 0
    """Of the line, in bytes after decompression."""
    lines: int = 0
    """How many come before it."""
    state: str = ""
    """What the harness's reader knew by then."""


class _Decompressed(RawIOBase):
    """The content of a file of zstd frames. Raises EOFError if the file ends inside one.

    A log may have a frame for each line. The standard library's reader makes a new context for each, which takes
    longer than decoding the line, and zstandard's own reader does not notice a torn frame.
    """

    def __init__(self, file: BufferedReader) -> None:
        self._file, self._offset, self._rest = file, 0, memoryview(b"")
        self._pieces = _decompress(file)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(rest), len(buffer))
        buffer[:size], self._rest = rest[:size], rest[size:]
        self._offset += size
        return size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Reads again from the start, up to the offset. It knows no other `whence`."""
        self._file.seek(0)
        self._offset, self._rest, self._pieces = 0, memoryview(b""), _decompress(self._file)
        while self._offset < offset and self.read(min(BUFFER_BYTES, offset - self._offset)):
            pass
        return self._offset


def _decompress(file: BufferedReader) -> Iterator[bytes]:
    context, frame = zstandard.ZstdDecompressor(), None
    while compressed := file.read(COMPRESSED_BYTES):
        while compressed:
            frame = frame or context.decompressobj()
            if piece := frame.decompress(compressed):
                yield piece
            compressed, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError


class Lines:
    """An open log. Iterating goes on from the last line read, and yields all that it can before it raises LogError."""

    def __init__(self, file: BufferedReader) -> None:
        self.failed = False
        """The system could not read it, so another try may get further."""
        self._file = BufferedReader(_Decompressed(file)) if file.peek(4).startswith(ZSTD_MAGIC) else file
        self._lines = self._read(None)
        self.number = self._start = self.end = 0
        """The last line's number, and the offsets at which it starts and ends."""
        self.too_long = ""
        """Names the first line that was too long to read. Such a line comes as a blank one."""

    def __iter__(self) -> Iterator[bytes]:
        return self._lines

    def seek(self, mark: Mark) -> None:
        self.number, self.end, self.too_long = mark.lines, mark.offset, ""
        self._lines = self._read(mark.offset)

    def mark(self, state: str) -> Mark:
        """Returns a mark at the line that was read last."""
        return Mark(self._start, self.number - 1, state)

    def _read(self, offset: int | None) -> Iterator[bytes]:
        try:
            if offset is not None:
                self._file.seek(offset)
            for line in iter(partial(self._file.readline, MAX_LINE_BYTES), b""):
                self.number, self._start, self.end = self.number + 1, self.end, self.end + len(line)
                whole = len(line) < MAX_LINE_BYTES or line.endswith(b"\n")
                yield line.removeprefix(BOM_UTF8) if whole else self._skip_line()
        except OSError as error:
            self.failed = True
            raise LogError(f"cannot be read: {error.strerror or 'it is not a plain file'}") from None
        except zstandard.ZstdError:
            raise LogError("damaged: a compressed frame cannot be read") from None
        except EOFError:
            raise LogError("torn: it ends inside a compressed frame") from None

    def _skip_line(self) -> bytes:
        """Reads to the end of the line, and returns only its line break, if it has one."""
        self.too_long = self.too_long or f"line {self.number} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
        while rest := self._file.readline(BUFFER_BYTES):
            self.end += len(rest)
            if rest.endswith(b"\n"):
                return b"\n"
        return b""


@contextmanager
def open_lines(path: Path) -> Iterator[Lines]:
    try:
        file: BufferedReader = BufferedReader(path.open("rb", buffering=0), BUFFER_BYTES)
    except OSError as error:
        raise LogError(f"cannot be read: {error.strerror}") from None
    with file:
        yield Lines(file)


def decode(decoder: msgspec.json.Decoder[T], text: bytes | str | Raw) -> T:
    """Decodes JSON as JavaScript writes it, or raises one of `FAULTS`.

    A model can write half a surrogate pair, which msgspec refuses. It is read as a question mark.
    """
    try:
        return decoder.decode(text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        value = json.loads(bytes(text) if isinstance(text, Raw) else text)
        return decoder.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def to_ms(time: datetime) -> int:
    """Returns the milliseconds since the Unix epoch, or raises ValueError for a time that no event can hold."""
    at = round(time.timestamp() * 1000)
    if not 0 <= at < 2**45:
        raise ValueError("the time is out of range")
    return at
