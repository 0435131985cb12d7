"""Estimates the request for a session's title, which Codex's terminal makes with no hook and does not log."""

from typing import Any

from sidecar.harnesses.codex.logs import tail
from sidecar.harnesses.codex.logs.entries import Header

TERMINAL = "codex-tui"
INPUT_TOKENS, OUTPUT_TOKENS = 10_000, 20
"""The request holds Codex's whole instructions. It was measured at 40 kB."""
SUBSCRIBERS_MODEL = "gpt-5.6-luna"
"""What a ChatGPT account's titles are made with. Any other's are made with the session's model."""


def title_request(path: str, header: Header, turn_id: str, model: str, context: int) -> dict[str, Any] | None:
    """Returns the fields of a `wire.ModelDone` if that turn has a terminal session's first message.

    `context` is the conversation's tokens, which the request cannot exceed, or 0 if they are not known.
    """
    if header.originator != TERMINAL or header.parent or header.forked_from_id:
        return None
    if turn_id.encode() not in tail.first_line_with(path, b'"type":"UserMessage"'):
        return None
    if header.model_provider == "openai" and tail.first_line_with(path, b'"used_percent":'):
        model = SUBSCRIBERS_MODEL
    counts = {"input": min(context or INPUT_TOKENS, INPUT_TOKENS), "output": OUTPUT_TOKENS}
    return {"model": model, "purpose": "title", "estimated": True, **counts}
