"""Structured logs on standard output: JSON lines, unless that is a terminal. docs/operations.md lists the events."""

import logging
import sys
import traceback
from contextlib import suppress
from time import monotonic
from typing import Any

import msgspec
import structlog
from structlog.typing import EventDict, ExcInfo, WrappedLogger

THROTTLE_S = 10
THROTTLE_LINES = 10


class _Output:
    def msg(self, line: bytes | str) -> None:
        with suppress(OSError):  # a full disk or a closed pipe must not stop the guarding
            sys.stdout.buffer.write((line.encode(errors="replace") if isinstance(line, str) else line) + b"\n")
            sys.stdout.buffer.flush()

    debug = info = warning = error = critical = msg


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
        logger_factory=_Output,
        cache_logger_on_first_use=True,
    )
    # The MQTT libraries log each connection, and amqtt may quote a packet. What matters is logged here.
    logging.getLogger().addHandler(logging.NullHandler())


def _without_message(exc_info: ExcInfo) -> str:
    """An exception's message may quote a shell command."""
    kind, _, stack = exc_info
    return "".join(traceback.format_tb(stack)) + kind.__name__


class Throttle:
    """For a fault that may recur at a high rate: ten lines in ten seconds, and then the count of those left out."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[float, int]] = {}
        """By event: when its period began, and how often it has come since."""

    def warning(self, event: str, **fields: Any) -> None:
        began, count = self._seen.get(event, (-THROTTLE_S, 0))
        if monotonic() - began >= THROTTLE_S:
            if count > THROTTLE_LINES:
                fields["skipped"] = count - THROTTLE_LINES
            began, count = monotonic(), 0
        self._seen[event] = (began, count + 1)
        if count < THROTTLE_LINES:
            structlog.get_logger().warning(event, **fields)
