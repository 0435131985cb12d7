"""Finds dsh's logs and reads their lines, plain or compressed, in bounded memory."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterator
from functools import partial
from io import BufferedReader
from pathlib import Path

import zstandard

from sidecar.errors import SidecarError
from sidecar.harnesses.log_reader import LogError

SUFFIXES = (".jsonl", ".jsonl.zstd", ".jsonl.zst")
CURRENT = "session.v4.jsonl"
OLDER = re.compile(r"session(\.v[1-3])?\.jsonl")
"""When dsh migrates a session, it leaves the older formats beside the new one."""
MAX_LINE_BYTES = 64 << 20
PLAIN_CHUNK = 1 << 16
ZSTD_CHUNK = 1 << 10
"""zstd can grow its input 32,768 times, and one call's output cannot be limited."""


def find_logs(path: Path, unreadable: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """The logs at `path`, which is a log, a dsh home or any folder with logs in it."""
    if not path.exists():
        raise SidecarError(f"{path}: no such file or folder")
    if not path.is_dir():
        yield path
        return
    if (path / "sessions").is_dir():
        path /= "sessions"
    for folder, folders, names in os.walk(path, onerror=unreadable):
        folders.sort()
        migrated = any(name.startswith(CURRENT) for name in names)
        for name in sorted(names):
            log = Path(folder, name)
            if name.endswith(SUFFIXES) and not (migrated and OLDER.match(name)) and not log.is_fifo():
                yield log


def read_lines(path: Path) -> Generator[bytes, None, None]:
    """A log's lines. It yields all that can be read before it raises LogError."""
    try:
        with path.open("rb") as file:
            if file.peek(4).startswith(zstandard.FRAME_HEADER):
                yield from _split(_decompress(file))
                return
            if file.peek(3).startswith(BOM_UTF8):
                file.read(3)
            yield from _split(iter(partial(file.read, PLAIN_CHUNK), b""))
    except OSError as error:
        raise LogError(f"cannot be read: {error.strerror}") from None


def _decompress(file: BufferedReader) -> Iterator[bytes]:
    # `stream_reader` reads across frames too, but takes a torn last frame for the end of the file.
    context, frame = zstandard.ZstdDecompressor(), None
    while chunk := file.read(ZSTD_CHUNK):
        while chunk:
            frame = frame or context.decompressobj()
            try:
                yield frame.decompress(chunk)
            except zstandard.ZstdError:
                raise LogError("damaged: a compressed frame cannot be read") from None
            chunk, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise LogError("torn: it ends inside a compressed frame")


def _split(chunks: Iterator[bytes]) -> Iterator[bytes]:
    line = bytearray()
    for chunk in chunks:
        first, *others = chunk.split(b"\n")
        line += first
        if len(line) > MAX_LINE_BYTES:
            raise LogError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        if others:
            yield bytes(line)
            line = bytearray(others.pop())
            yield from others
    if line:
        yield bytes(line)
