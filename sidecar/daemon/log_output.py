"""Writes the daemon's own log to standard output: JSON lines, unless that is a terminal."""

import atexit
import logging
import os
import stat
import sys
import threading
import traceback
from contextlib import suppress

import msgspec
import structlog
from structlog.typing import EventDict, ExcInfo, WrappedLogger

from sidecar.logs import log

STDOUT = 1
WAITING_BYTES = 1 << 18
DRAIN_S = 1.0


class _Output:
    """Writes lines to standard output without making the daemon wait. It counts those that it has to drop."""

    def __init__(self) -> None:
        self.dropped = 0
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0
        """Includes the lines that are being written."""
        self._changed = threading.Condition(threading.RLock())
        self._writer: threading.Thread | None = None

    def open(self) -> None:
        """Starts a writer thread unless the output is a file, since the reader of a pipe or terminal may stall."""
        with suppress(OSError):
            if not (self._writer or stat.S_ISREG(os.fstat(STDOUT).st_mode)):
                self._writer = threading.Thread(target=self._keep_writing, daemon=True)
                self._writer.start()
                atexit.register(self._drain)

    def msg(self, line: bytes | str) -> None:
        data = (line.encode(errors="replace") if isinstance(line, str) else line) + b"\n"
        if not self._writer:
            self._write(data)
            return
        with self._changed:
            if self._waiting_bytes + len(data) > WAITING_BYTES:
                self.dropped += 1
                return
            self._waiting.append(data)
            self._waiting_bytes += len(data)
            self._changed.notify_all()

    debug = info = warning = error = critical = msg

    def _write(self, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(STDOUT, data) :]
        except OSError:  # a full disk or a closed pipe must not stop the guarding
            with self._changed:
                self.dropped += data.count(b"\n")

    def _keep_writing(self) -> None:
        told = 0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                data, self._waiting = b"".join(self._waiting), []
            before = self.dropped
            self._write(data)
            with self._changed:
                self._waiting_bytes -= len(data)
                self._changed.notify_all()
            if told < before == self.dropped:  # the reader is back
                log.warning("log_dropped", lines=before - told)
                told = before

    def _drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting_bytes, DRAIN_S)


_output = _Output()


def dropped_lines() -> int:
    """Returns how many lines could not be written since the start."""
    return _output.dropped


class _Threshold:
    level = logging.INFO

    def __call__(self, _: WrappedLogger, method: str, event: EventDict) -> EventDict:
        if structlog.processors.NAME_TO_LEVEL[method] < self.level:
            raise structlog.DropEvent
        return event


_threshold = _Threshold()


def set_level(level: str) -> None:
    _threshold.level = logging.getLevelNamesMapping()[level.upper()]


def configure(level: str) -> None:
    set_level(level)
    _output.open()
    # `repr_native_str` quotes every value, so a tool's name cannot carry escapes to the terminal.
    console = structlog.dev.ConsoleRenderer(
        repr_native_str=True, sort_keys=False, pad_event_to=18, exception_formatter=structlog.dev.plain_traceback
    )
    as_json = structlog.processors.JSONRenderer(lambda event, **_: msgspec.json.encode(event, enc_hook=repr))
    structlog.configure(
        processors=[
            _threshold,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.ExceptionRenderer(_without_message),
            console if sys.stdout.isatty() else as_json,
        ],
        logger_factory=lambda *_: _output,
        cache_logger_on_first_use=True,
    )
    # The MQTT libraries log each connection, and amqtt may quote a packet. What matters is logged here.
    logging.getLogger().addHandler(logging.NullHandler())


def _without_message(exc_info: ExcInfo) -> str:
    """Formats a traceback without the exception's message, which may quote a shell command."""
    kind, _, stack = exc_info
    return "".join(traceback.format_tb(stack)) + kind.__name__
