"""Reads a transcript's usage windows, and tells from a failed turn's error what failed and until when."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder

from sidecar.harnesses.log_lines import FAULTS, decode
from sidecar.host.gateway.command_hooks.faults import code_of, named_wait
from sidecar.host.gateway.command_hooks.saved import Failure
from sidecar.protocol import wire

GENERAL_LIMIT = "codex"
CODES = {
    "internal_server_error": "SERVER",
    "server_overloaded": "SERVER",
    "rate_limit_exceeded": "RATE_LIMIT",
    "http_connection_failed": "TRANSPORT",
    "response_stream_connection_failed": "TRANSPORT",
    "response_stream_disconnected": "STREAM_CLOSED",
    "response_too_many_failed_attempts": "TRANSPORT",
    "unauthorized": "AUTH",
    "bad_request": "INVALID_REQUEST",
    "context_window_exceeded": "CONTEXT_WINDOW_EXCEEDED",
}

_STATUS = re.compile(r"(?:unexpected|last) status:? (\d{3})")
_BROKEN = re.compile(r"stream disconnected|error sending request|timed out", re.I)
_AGAIN_AT = re.compile(r"again at (?:([A-Z][a-z]{2} \d\d?)[a-z]{2}, (\d{4}) )?(\d\d?:\d\d [AP]M)")


class _Window(Struct):
    used_percent: float | None = None
    window_minutes: Annotated[int, Meta(ge=0, le=2**32)] | None = None
    resets_at: Annotated[int, Meta(ge=0, le=2**43)] | None = None


class _Credits(Struct):
    has_credits: bool = False


class RateLimits(Struct):
    limit_id: str | None = None
    primary: _Window | None = None
    secondary: _Window | None = None
    credits: _Credits | None = None

    def readings(self) -> list[wire.Reading]:
        limit = (self.limit_id or "").removeprefix(GENERAL_LIMIT).lstrip("_")[:64]
        return [
            wire.Reading(window.window_minutes * 60_000, window.used_percent, window.resets_at * 1000, limit)
            for window in (self.primary, self.secondary)
            if window and window.window_minutes and window.resets_at and window.used_percent is not None
        ]

    def full_until(self, at: int) -> int:
        """Returns when the last of the windows that are used up resets, or 0."""
        full = (each for each in self.readings() if each.used_percent >= 100 and each.is_plausible(at))
        return max((each.resets_at for each in full), default=0)


_RATE_LIMITS = Decoder(RateLimits)


def rate_limits_of(raw: Raw) -> RateLimits | None:
    with suppress(*FAULTS):
        return decode(_RATE_LIMITS, raw)
    return None


def failure_of(message: str, info: Any, at: int, full_until: int) -> Failure:
    """Judges an error by its `codex_error_info` and its text. The text may quote a prompt, so it goes no further."""
    kind, detail = next(iter(info.items()), ("", None)) if isinstance(info, dict) else (str(info), None)
    text = message[:2000]
    if kind == "usage_limit_exceeded":  # an empty balance has this kind too
        if "usage limit" not in text.lower():
            return Failure("QUOTA", 429)
        return Failure("RATE_LIMIT", 429, full_until or _named_time(text, at))
    status = detail.get("http_status_code") if isinstance(detail, dict) else None
    if not (isinstance(status, int) and 400 <= status < 600):
        status = int(found[1]) if (found := _STATUS.search(text)) else 0
    code = code_of(text, status) or CODES.get(kind)
    if code == "QUOTA":
        return Failure(code, status)
    return Failure(code or ("STREAM_CLOSED" if _BROKEN.search(text) else "UNKNOWN"), status, _named_time(text, at))


def _named_time(text: str, at: int) -> int:
    """Returns the time that the text names, or 0. Codex spells it in local time, without its seconds."""
    if wait := named_wait(text):
        return at + wait
    with suppress(ValueError, OverflowError):
        if found := _AGAIN_AT.search(text):
            day = f"{found[1]} {found[2]}" if found[1] else f"{datetime.fromtimestamp(at / 1000):%b %d %Y}"  # noqa: DTZ006
            named = datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p")  # noqa: DTZ007
            return round((named + timedelta(minutes=1)).timestamp() * 1000)
    return 0
