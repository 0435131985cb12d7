"""The log that every module writes to. Outside the daemon, its warnings and errors go to standard error."""

import sys
from functools import cache
from time import monotonic
from typing import Any

THROTTLE_S = 10
THROTTLE_LINES = 10


class _Log:
    """Stands for structlog's logger. Most commands log nothing, and importing it would take a quarter of their time."""

    def __getattr__(self, level: str) -> Any:
        return getattr(_logger(), level)


log = _Log()


@cache
def _logger() -> Any:
    import structlog

    def as_line(logger: object, level: str, event: Any) -> str:
        if level in ("debug", "info"):
            raise structlog.DropEvent
        return f"sidecar: {structlog.processors.LogfmtRenderer(key_order=['event'])(logger, level, event)}"

    if not structlog.is_configured():
        structlog.configure([as_line], logger_factory=lambda: structlog.PrintLogger(sys.stderr))
    return structlog.get_logger()


class Throttle:
    """Limits a recurring warning to ten lines in ten seconds, and then logs how many were left out."""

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
            log.warning(event, **fields)
