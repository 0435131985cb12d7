"""Judges a provider's fault by its text as well as its status. The text may quote a prompt, so it goes no further."""

import re

STATUS_CODES = {401: "AUTH", 402: "QUOTA", 403: "AUTH", 408: "TIMEOUT", 429: "RATE_LIMIT"}

_NO_MONEY = re.compile(r"insufficient[_ ](quota|balance)|billing_error|credit balance", re.I)
_AGAIN_IN = re.compile(r"try again in (\d{1,9}(?:\.\d+)?) ?(ms|s|min|hour)", re.I)
_UNIT_MS = {"ms": 1, "s": 1000, "min": 60_000, "hour": 3_600_000}


def code_of(text: str, status: int) -> str:
    """Returns the wire's code, or nothing if neither tells. `status` is 0 if there is none."""
    if _NO_MONEY.search(text):
        return "QUOTA"
    if "overloaded" in text.lower():
        return "SERVER"
    return STATUS_CODES.get(status) or ("SERVER" if status >= 500 else "INVALID_REQUEST" if status else "")


def named_wait(text: str) -> int:
    """Returns the milliseconds that the text asks to wait, or 0."""
    found = _AGAIN_IN.search(text)
    return round(float(found[1]) * _UNIT_MS[found[2].lower()]) if found else 0
