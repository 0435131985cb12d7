"""Estimates for the requests that dsh has no usage for. The twin of bridge/src/hooks/usage.js and search.js."""

from math import ceil
from typing import Any

from msgspec.json import Decoder

from sidecar.harnesses.dsh.logs.entries import StreamItem, TitleRequest, Tokens
from sidecar.harnesses.log_lines import decode

BYTES_PER_TOKEN = 4
TITLE_TOKENS = 20
FAILED = ("error", "aborted")
SEARCH: dict[str, Any] = {
    "provider": "deepseek-official",
    "purpose": "web-search",
    "input": 4740,
    "cache_read": 1760,
    "output": 860,
    "estimated": True,
}

_TEXTS = Decoder(list[str])


def has_counts(tokens: Tokens | None, finish: str) -> bool:
    """Some providers give zeros for a request that failed."""
    return tokens is not None and (finish not in FAILED or tokens != Tokens())


def was_taken(finish: str, *, streamed: bool) -> bool:
    """Whether the provider accepted the request. Of one that failed before its first chunk, a log does not tell."""
    return streamed or finish != "error"


def estimate_title(request: TitleRequest) -> dict[str, Any]:
    """Returns the fields of a `wire.ModelDone` for a title. A log holds its request, but not its usage."""
    size, route = len(request.system) + len(request.messages), request.route
    counts = {"input": ceil(size / BYTES_PER_TOKEN), "output": TITLE_TOKENS}
    return {"model": route.model, "provider": route.provider, "purpose": "session-title", "estimated": True, **counts}


def estimate(baseline: Tokens, stream: list[StreamItem]) -> Tokens:
    """The input of the last step that had counts, and the output that arrived."""
    texts = [text for item in stream for part in (item.texts, item.args) for text in decode(_TEXTS, part)]
    return Tokens(
        input_tokens=min(baseline.input_tokens + baseline.cache_write_tokens + baseline.output_tokens, 2**32),
        output_tokens=ceil(len("".join(texts).encode()) / BYTES_PER_TOKEN),
        cache_read_tokens=baseline.cache_read_tokens,
    )
