"""Reads logs into turns, a piece at a time. Other processes read ahead in a long history, while this one stores it."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

import msgspec

from sidecar.harnesses.log_lines import LogError, Mark
from sidecar.harnesses.log_reader import LogReader
from sidecar.importer.logged_turns import LoggedTurn, gather

WORKERS = 2
"""More would only wait for the store."""
WORTH_WORKERS_BYTES = 128 << 20
AHEAD_BYTES = 256 << 20
"""Of logs whose turns wait in memory. One that is longer than this is read here, a piece at a time."""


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
    ahead: deque[Future[bytes]] = deque()
    following = ahead_bytes = 0
    try:
        for path, since, size in logs:
            while following < len(logs) and ahead_bytes + logs[following][2] <= AHEAD_BYTES:
                ahead.append(pool.submit(_encoded_pieces, reader, *logs[following][:2]))
                following, ahead_bytes = following + 1, ahead_bytes + logs[following][2]
            if ahead:
                ahead_bytes -= size
                yield msgspec.msgpack.decode(ahead.popleft().result(), type=list[Piece])
            else:
                following += 1
                yield _pieces(reader, path, since)
    finally:
        pool.shutdown(cancel_futures=True)


def _pieces(reader: LogReader, path: Path, since: Mark | None) -> Iterator[Piece]:
    problems: list[str] = []
    try:
        with reader.open(path) as log:
            for turns, mark in gather(log.events(None, lambda _, problem: problems.append(problem), since)):
                yield Piece(turns, mark)
            yield Piece(problems=problems, is_last=not log.lines.failed)
    except LogError as error:
        yield Piece(problems=[*problems, f"{error}. It was skipped."])


def _encoded_pieces(reader: LogReader, path: Path, since: Mark | None) -> bytes:
    """Returns a log's pieces as MessagePack. Pickling them would take longer than reading the log."""
    return msgspec.msgpack.encode(list(_pieces(reader, path, since)))


def _end_with_parent() -> None:
    """Makes a worker ignore Ctrl-C, and end with the command even if that is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
