"""Estimates the usage of a session that keeps no log of it, from the sizes that its hooks see."""

from typing import Any

BYTES_PER_TOKEN = 4
FIRST_REQUEST_TOKENS = 13_000
"""A harness's instructions and tools. One was measured at 52 kB."""
REPLY_TOKENS = 300
MAX_CONTEXT_TOKENS = 250_000


def context_of(counts: dict[str, Any]) -> int:
    """Returns the tokens of a step, which the next request reads again."""
    return sum(counts.get(name, 0) for name in ("input", "cache_read", "cache_write", "output"))


def unfinished(context: int) -> dict[str, Any]:
    """Returns the fields of a `wire.ModelDone` for a request that was ended early: the conversation, read once more."""
    return {"estimated": True} | ({"cache_read": context} if context else {"input": FIRST_REQUEST_TOKENS})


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
