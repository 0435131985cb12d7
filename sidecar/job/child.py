"""Runs the job's command with this process's input and output, and passes signals on to it."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

ENDING = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
PASSED = (*ENDING, signal.SIGUSR1, signal.SIGUSR2)
TYPED = (signal.SIGINT, signal.SIGQUIT)
NOT_FOUND, NOT_RUNNABLE = 127, 126


class Child:
    """The runs of a job's command. In its `with` block no signal ends this process, so the job is settled."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.signalled: asyncio.Future[int] = self._loop.create_future()
        """The first signal that asks the job to end. After it, nothing more is started or waited for."""
        self._process: asyncio.subprocess.Process | None = None
        # One that is ignored, as under `nohup`, stays so for the command too.
        self._taken = [number for number in PASSED if signal.getsignal(number) != signal.SIG_IGN]

    def __enter__(self) -> Self:
        for number in self._taken:
            self._loop.add_signal_handler(number, self._pass_on, number)
        return self

    def __exit__(self, *exception: object) -> None:
        for number in self._taken:
            self._loop.remove_signal_handler(number)

    async def run(
        self, command: list[str], environment: dict[str, str], started: Callable[[int], Awaitable[None]]
    ) -> int:
        """Runs the command, and returns its exit status as a shell would give it. `started` gets its process id."""
        if self.signalled.done():
            return 128 + self.signalled.result()
        try:
            program = shutil.which(command[0])  # on our own PATH, which has no shim
            process = await asyncio.create_subprocess_exec(*command, executable=program, env=os.environ | environment)
        except OSError as error:
            print(f"sidecar: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
            return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
        self._process = process
        if self.signalled.done():  # it came while the process was being started
            self._send(self.signalled.result())
        await started(process.pid)
        status = await process.wait()
        return status if status >= 0 else 128 - status

    def _pass_on(self, number: signal.Signals) -> None:
        if number in ENDING and not self.signalled.done():
            self.signalled.set_result(number)
        # The terminal sends a typed one to the child too, which might take a second for "quit at once".
        if not (number in TYPED and _in_foreground()):
            self._send(number)

    def _send(self, number: int) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.send_signal(number)


def _in_foreground() -> bool:
    for stream in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
