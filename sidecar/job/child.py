"""Runs the job's command with this process's input and output, and passes signals on to it."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

PASSED = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
TYPED = (signal.SIGINT, signal.SIGQUIT)
NOT_FOUND, NOT_RUNNABLE = 127, 126


async def run_child(command: list[str], environment: dict[str, str], started: Callable[[int], Awaitable[None]]) -> int:
    """Runs the command, and returns its exit status as a shell would give it. `started` gets its process id."""
    try:
        program = shutil.which(command[0])  # on our own PATH, which has no shim
        child = await asyncio.create_subprocess_exec(*command, executable=program, env=os.environ | environment)
    except OSError as error:
        print(f"sidecar: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE

    def pass_on(number: signal.Signals) -> None:
        # The terminal sends a typed one to the child too, which might take a second for "quit at once".
        if not (number in TYPED and _in_foreground()):
            with suppress(ProcessLookupError):
                child.send_signal(number)

    loop = asyncio.get_running_loop()
    for number in PASSED:
        loop.add_signal_handler(number, pass_on, number)
    try:
        await started(child.pid)
        status = await child.wait()
    finally:
        for number in PASSED:
            loop.remove_signal_handler(number)
    return status if status >= 0 else 128 - status


async def unless_signalled(wait: Awaitable[T]) -> T | None:
    """Awaits something between two runs of the command. A signal that would have ended a run ends the wait."""
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(wait)
    for number in PASSED:
        loop.add_signal_handler(number, task.cancel)
    try:
        await asyncio.wait([task])
    finally:
        for number in PASSED:
            loop.remove_signal_handler(number)
    return None if task.cancelled() else task.result()


def _in_foreground() -> bool:
    for stream in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
