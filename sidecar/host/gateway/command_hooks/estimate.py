"""Estimates the usage of a session that keeps no log of it, from the sizes that its hooks see."""

from typing import Any

BYTES_PER_TOKEN = 4
FIRST_REQUEST_TOKENS = 13_000
"""A harness's instructions and tools. One was measured at 52 kB."""
REPLY_TOKENS = 300
MAX_CONTEXT_TOKENS = 250_000


class Estimate:
    """Takes each call for one request, which reads all earlier ones from the cache."""

    def __init__(self) -> None:
        self._context, self._fresh = 0, FIRST_REQUEST_TOKENS

    def add_result(self, size: int) -> None:
        self._fresh += size // BYTES_PER_TOKEN

    def request(self, written: int) -> dict[str, Any]:
        """Returns the fields of a `wire.ModelDone` for a request whose call had that many bytes."""
        output, fresh = REPLY_TOKENS + written // BYTES_PER_TOKEN, min(self._fresh, MAX_CONTEXT_TOKENS)
        counts = {"input": fresh, "output": output, "cache_read": self._context, "estimated": True}
        self._context, self._fresh = min(self._context + fresh, MAX_CONTEXT_TOKENS), output
        return counts
