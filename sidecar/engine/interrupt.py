"""Interrupts a plugin's policy that hangs."""

import faulthandler
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

LIMIT_S = 0.5
AGAIN_S = 0.05
EXIT_AFTER_S = 10


class StuckError(BaseException):
    """Raised inside the policy. It is no Exception, so that a policy's own handlers let it through."""


def _raise(*_: object) -> None:
    raise StuckError


class Interrupter:
    """Interrupts a policy with a signal. If that fails, it writes the policy's name to a file and ends the daemon. The
    next daemon suspends that policy, so that the resent frame cannot hang it too."""

    def __init__(self, marker: Path | None = None) -> None:
        self._marker = marker
        self._file: BinaryIO | None = None
        self.hung_last_time = ""
        if marker:
            with suppress(OSError):
                name, _, traceback = marker.read_text(errors="replace").partition("\n")
                self.hung_last_time = name if traceback else ""  # with none, the daemon was killed just then
                marker.unlink()

    @contextmanager
    def watching(self, policy: str) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():  # only there can a signal be handled
            yield
            return
        handler = signal.signal(signal.SIGALRM, _raise)
        with self._exit_if_stuck(policy):
            timer = signal.setitimer(signal.ITIMER_REAL, LIMIT_S, AGAIN_S)
            try:
                yield
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, handler)
                signal.setitimer(signal.ITIMER_REAL, *timer)

    @contextmanager
    def _exit_if_stuck(self, policy: str) -> Iterator[None]:
        try:
            if self._marker and not self._file:
                self._file = self._marker.open("ab", buffering=0)
            if self._file:
                self._file.write(f"{policy}\n".encode())
                faulthandler.dump_traceback_later(EXIT_AFTER_S, exit=True, file=self._file)
        except OSError:  # on a full disk the signal has to do
            pass
        try:
            yield
        finally:
            if self._file:
                faulthandler.cancel_dump_traceback_later()
                self._file.truncate(0)
