"""What the bridge says of a call and its result, worked out from a log. The twin of bridge/src/facts.js."""

import re
from hashlib import sha1
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from policies.events import Scalar
from sidecar.protocol.wire import ToolFields

MAX_ARGUMENTS = 256
NAME_CHARS = 256

_EXIT = re.compile(r"\[(?:exit code:|Command finished with exit code) (-?\d{1,10})\]\Z", re.ASCII)
# The bridge reads these two off the result's value, which a log lacks.
_KILLED = re.compile(r"\n\[killed by signal: [^\]\n]+\]\Z")
_PROMOTED = re.compile(r"\[still running after \d+ms; moved to background job \S+\]\n[^\n]*\Z")


class CallFacts(NamedTuple):
    digest: int
    text: dict[str, Scalar]
    sizes: dict[str, int | None]


class ResultFacts(NamedTuple):
    digest: int
    size: int
    exit: int
    empty: bool
    promoted: bool


def digest(text: str) -> int:
    return int.from_bytes(sha1(text.encode(), usedforsecurity=False).digest()[:6])


def describe_call(tool: str, arguments: object, fields: ToolFields | None) -> CallFacts:
    text: dict[str, Scalar] = {}
    sizes: dict[str, int | None] = {}
    if fields and isinstance(arguments, dict):
        text = {name: value for name in fields.text if isinstance(value := arguments.get(name), str | bool)}
        for name, value in islice(arguments.items(), MAX_ARGUMENTS):
            if name not in text:
                sizes[name[:NAME_CHARS]] = len(value.encode()) if isinstance(value, str) else None
        if fields.ignore:
            arguments = {name: value for name, value in arguments.items() if name not in fields.ignore}
    return CallFacts(digest(f"[{_canonical(tool)},{_canonical(arguments)}]"), text, sizes)


def describe_result(content: list[dict[str, Any]]) -> ResultFacts:
    output = "\n".join(
        [b["text"] if isinstance(b.get("text"), str) else msgspec.json.encode(b).decode() for b in content]
    )
    tail, status = output[-64:], 0
    if tail.endswith("]"):
        status = int(marker[1]) if (marker := _EXIT.search(tail)) else 128 if _KILLED.search(tail) else 0
    return ResultFacts(
        digest(output),
        len(output.encode()),
        status if abs(status) <= 2**32 else 0,
        len(output) <= 128 and _EXIT.sub("", output).strip() in ("", "(no output)"),
        bool(_PROMOTED.search(output[-512:])),
    )


def _canonical(value: object) -> str:
    """Lengths and literals are JavaScript's."""
    if isinstance(value, str):
        return f'{len(value) if value.isascii() else len(value.encode("utf-16-le")) // 2}"{value}'
    if isinstance(value, dict):
        return "{" + ",".join([_canonical(key) + _canonical(value[key]) for key in sorted(value)]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value)) + "]"
    return msgspec.json.encode(value).decode().removesuffix(".0")
