"""Reads logs into turns, a piece at a time. Other processes read ahead in a long history, while this one stores it."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

import msgspec

from sidecar.engine.prices import load_vendors
from sidecar.harnesses.log_lines import LogError, Mark
from sidecar.harnesses.log_reader import LogReader
from sidecar.importer.logged_turns import LoggedTurn, gather

WORKERS = 2
"""More would only wait for the store."""
WORTH_WORKERS_BYTES = 128 << 20
AHEAD_BYTES = 256 << 20
"""Of logs whose turns wait in memory. One that is longer than this is read here, a piece at a time."""
GROUP_BYTES = 16 << 20
"""A worker that was given one log at a time would mostly wait for this process, which is busy, to send the next."""

_Group = list[tuple[Path, Mark | None]]


class Piece(msgspec.Struct, array_like=True):
    """A part of one log."""

    turns: list[LoggedTurn] = []
    mark: Mark | None = None
    """Where reading can go on after these turns."""
    problems: list[str] = []
    is_last: bool = False
    """The log was read as far as it ever can be."""


def read_pieces(reader: LogReader, logs: list[tuple[Path, Mark | None, int]]) -> Generator[Iterable[Piece]]:
    """Takes each log's path, where to begin and the bytes from there on, and yields each log's pieces."""
    if sum(size for _, _, size in logs) < WORTH_WORKERS_BYTES:
        yield from (_pieces(reader, path, since) for path, since, _ in logs)
        return
    pool = ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn"), _end_with_parent)
    waiting, ahead, ahead_bytes = deque(_groups(logs)), deque[tuple[Future[bytes], int]](), 0
    try:
        while waiting or ahead:
            while waiting and ahead_bytes + waiting[0][1] <= AHEAD_BYTES:
                group, size = waiting.popleft()
                ahead.append((pool.submit(_encoded_pieces, reader, group), size))
                ahead_bytes += size
            if ahead:
                load_vendors()  # the first time, while the workers start
                encoded, size = ahead.popleft()
                ahead_bytes -= size
                yield from msgspec.msgpack.decode(encoded.result(), type=list[list[Piece]])
            else:
                yield from (_pieces(reader, *log) for log in waiting.popleft()[0])
    finally:
        pool.shutdown(cancel_futures=True)


def _groups(logs: list[tuple[Path, Mark | None, int]]) -> Iterator[tuple[_Group, int]]:
    """Yields runs of logs for a worker to read at once, each with its bytes. A long log is alone in its group."""
    group, total = _Group(), 0
    for path, since, size in logs:
        if group and total + size > GROUP_BYTES:
            yield group, total
            group, total = [], 0
        group.append((path, since))
        total += size
    if group:
        yield group, total


def _pieces(reader: LogReader, path: Path, since: Mark | None) -> Iterator[Piece]:
    problems: list[str] = []
    try:
        with reader.open(path) as log:
            for turns, mark in gather(log.events(None, lambda _, problem: problems.append(problem), since)):
                yield Piece(turns, mark)
            yield Piece(problems=problems, is_last=not log.lines.failed)
    except LogError as error:
        yield Piece(problems=[*problems, f"{error}. It was skipped."])


def _encoded_pieces(reader: LogReader, group: _Group) -> bytes:
    """Returns each log's pieces as MessagePack. Pickling them would take longer than reading the logs."""
    return msgspec.msgpack.encode([list(_pieces(reader, *log)) for log in group])


def _end_with_parent() -> None:
    """Makes a worker ignore Ctrl-C, and end with the command even if that is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    gc.freeze()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
