"""Finds the turn that had the request for a session's title, which Codex's terminal makes with no hook."""

from typing import Any

from sidecar.harnesses.codex.logs import tail
from sidecar.harnesses.codex.logs.entries import Header
from sidecar.harnesses.codex.logs.title import estimate_title


def title_request(path: str, header: Header, turn_id: str, model: str, context: int) -> dict[str, Any] | None:
    """Returns the fields of a `wire.ModelDone` if that turn has a terminal session's first message.

    `context` is the conversation's tokens, which the request cannot exceed, or 0 if they are not known.
    """
    if not header.gets_title or turn_id.encode() not in tail.first_line_with(path, b'"type":"UserMessage"'):
        return None
    return estimate_title(header, model, context, has_windows=bool(tail.first_line_with(path, b'"used_percent":')))
