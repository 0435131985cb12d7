"""What the mod says of a call and its result, worked out from a transcript. The twin of mod/digests.js."""

import math
import re
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder

from policies.events import Outcome
from sidecar.harnesses.claude_code.logs.entries import Block
from sidecar.harnesses.log_lines import decode
from sidecar.harnesses.log_reader import OWN_DENIAL
from sidecar.protocol import digests, wire

HEAD_BYTES = 256
USUAL_TIMEOUT_MS = 120_000
WINDING_UP_MS = 10_000

_ANY: Decoder[Any] = Decoder()
_EXIT = re.compile(r"Exit code (\d{1,9})\s*")
_EXITED = re.compile(rb'"(Error: )?Exit code \d')
_REFUSED = re.compile(
    rb"doesn't want to (proceed|take this action)|requested permissions? to|^\"Permission (to|for) .* denied"
    rb"|requires approval|^\"PreToolUse:\w+ hook error|^\"\[Request interrupted"
    rb"|^\"<tool_use_error>(Error: )?No such tool"
)
_NO_OUTPUT = ("", "(Bash completed with no output)")


def outcome_of(tool: str, result: Block) -> Outcome:
    """Tells how a call ended. A command that ran and exited with an error is `ok`, with its exit code."""
    if not result.is_error:
        return "ok"
    head = bytes(memoryview(result.content)[:HEAD_BYTES])
    if tool == "Bash" and _EXITED.match(head):
        return "ok"
    if OWN_DENIAL.search(memoryview(result.content)[: 8 * HEAD_BYTES]):
        return "denied"
    return "refused" if _REFUSED.search(head) else "error"


def describe_call(use: Block, fields: wire.ToolFields | None) -> dict[str, Any]:
    summary = digests.describe_call(use.name, decode(_ANY, use.input), fields)
    return summary._asdict() | {"can_background": bool(fields and fields.background)}


def longest_ms(tool: str, text: dict[str, Any]) -> float:
    """Returns how long a call can run before Claude Code ends it, or moves it to the background."""
    timeout = text.get("timeout")
    return (timeout if type(timeout) is int else USUAL_TIMEOUT_MS) + WINDING_UP_MS if tool == "Bash" else math.inf


def describe_result(tool: str, result: Block) -> dict[str, Any]:
    text = text_of(result.content)
    exited = _EXIT.match(text) if tool == "Bash" and result.is_error else None
    return {
        "digest": digests.digest(text),
        "size": len(text.encode()),
        "exit": int(exited[1]) if exited else 0,
        "empty": exited[0] == text if exited else text in _NO_OUTPUT,
        "promoted": tool == "Bash" and "moved to the background" in text[:HEAD_BYTES],
    }


def text_of(content: Raw) -> str:
    """A text, or the texts of a list of blocks. Another block, such as an image, stands for itself."""
    value = decode(_ANY, content)
    blocks = value if isinstance(value, list) else [value or ""]
    return "\n".join(str(block.get("text", block) if isinstance(block, dict) else block) for block in blocks)
