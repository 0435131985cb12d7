"""Runs the command of `sidecar exec --check` once, within its time limit. Its output stays in memory."""

import asyncio
import os
import re
import signal
from contextlib import suppress
from subprocess import DEVNULL, STDOUT
from typing import NamedTuple

import psutil

from policies.units import duration

TAIL_BYTES = 6000
"""A harness may cut a hook's message at 10 kB."""
LAST_OUTPUT_S = 1.0
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")


class Result(NamedTuple):
    fault: str
    """Completes "The check ...". Empty if it passed."""
    tail: str = ""


class _Listener(asyncio.SubprocessProtocol):
    """Keeps the end of the output. It hears the exit apart, since a server that the check left may hold the pipe."""

    def __init__(self) -> None:
        self.tail = b""
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.tail = (self.tail + data)[-TAIL_BYTES:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()


async def run_check(command: str, timeout_ms: int) -> Result:
    """Runs a shell command in this process's folder and environment, and ends whatever it leaves running."""
    try:
        process, listener = await asyncio.get_running_loop().subprocess_shell(
            _Listener, command, stdin=DEVNULL, stderr=STDOUT, start_new_session=True
        )
    except OSError as error:
        return Result(f"could not be started ({error.strerror})")
    try:
        try:
            await _wait(listener.exited, timeout_ms / 1000)
            status = process.get_returncode()
        finally:
            _kill_all(process)
        await _wait(listener.drained, LAST_OUTPUT_S)
    finally:
        process.close()
    tail = _TERMINAL_CODES.sub("", listener.tail.decode(errors="ignore")).strip()
    if status is None:
        return Result(f"did not finish within {duration(timeout_ms)}", tail)
    return Result(f"failed with exit status {status if status > 0 else 128 - status}" if status else "", tail)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


def _kill_all(process: asyncio.SubprocessTransport) -> None:
    """Kills the check's process group, and the descendants that have left it, as `timeout` does."""
    descendants = []
    with suppress(psutil.Error):
        if process.get_returncode() is None:
            descendants = psutil.Process(process.get_pid()).children(recursive=True)
    with suppress(OSError):
        os.killpg(process.get_pid(), signal.SIGKILL)
    for each in descendants:
        with suppress(psutil.Error):
            each.kill()
