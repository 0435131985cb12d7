"""Estimates the usage of the request for a session's title, which Codex does not log."""

from typing import Any

from sidecar.harnesses.codex.logs.entries import Header

INPUT_TOKENS, OUTPUT_TOKENS = 10_000, 20
"""The request holds Codex's whole instructions. It was measured at 40 kB."""
SUBSCRIBERS_MODEL = "gpt-5.6-luna"
"""What a ChatGPT account's titles are made with. Any other's are made with the session's model."""


def estimate_title(header: Header, model: str, context: int, *, has_windows: bool) -> dict[str, Any]:
    """Returns the fields of the request's `wire.ModelDone`. Only a subscriber's replies tell of usage windows."""
    model = SUBSCRIBERS_MODEL if has_windows and header.model_provider == "openai" else model
    counts = {"input": min(context or INPUT_TOKENS, INPUT_TOKENS), "output": OUTPUT_TOKENS}
    return {"model": model, "purpose": "title", "estimated": True, **counts}
