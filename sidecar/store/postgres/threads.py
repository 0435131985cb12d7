"""Threads that wait for the database. Unlike an executor's, they do not hold up the process's exit."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

R = TypeVar("R")


class Worker:
    """Does one piece of work after another. Work that has begun goes on if its caller is cancelled."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any] | None] | None] = SimpleQueue()
        Thread(target=self._serve, name="store", daemon=True).start()

    def do(self, work: Callable[[], R]) -> asyncio.Future[R]:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._queue.put((work, future))
        return future

    def end_with(self, work: Callable[[], None]) -> None:
        self._queue.put((work, None))
        self._queue.put(None)

    def _serve(self) -> None:
        for work, future in iter(self._queue.get, None):
            if future is None:
                work()
            elif not future.cancelled():
                result = error = None
                try:
                    result = work()
                except Exception as raised:
                    error = raised
                with suppress(RuntimeError):  # the loop has closed
                    future.get_loop().call_soon_threadsafe(_settle, future, result, error)


def _settle(future: asyncio.Future[R], result: R, error: Exception | None) -> None:
    if not future.done():
        future.set_exception(error) if error else future.set_result(result)
