"""What the bridge says of a call and its result, worked out from a log. The twin of bridge/src/digests.js."""

import re
from hashlib import sha1
from itertools import islice
from typing import Any, NamedTuple, TypeGuard

import msgspec

from policies.events import Scalar
from sidecar.protocol.shell_text import without_content
from sidecar.protocol.wire import ToolFields

MAX_ARGUMENTS = 256
NAME_CHARS = 256

_EXIT = re.compile(r"\[(?:exit code:|Command finished with exit code) (-?\d{1,10})\]\Z", re.ASCII)
# The bridge reads these two off the result's value, which a log lacks.
_KILLED = re.compile(r"\n\[killed by signal: [^\]\n]+\]\Z")
_PROMOTED = re.compile(r"\[still running after \d+ms; moved to background job \S+\]\n[^\n]*\Z")


class CallSummary(NamedTuple):
    """What travels of a call's arguments: a digest of them all, some as text, and the sizes of the rest."""

    digest: int
    text: dict[str, Scalar]
    sizes: dict[str, int | None]


class ResultSummary(NamedTuple):
    """What travels of a call's output, which itself never does."""

    digest: int
    size: int
    exit: int
    empty: bool
    promoted: bool


def digest(text: str, key: str = "") -> int:
    """Returns 48 bits of SHA-1, which a JavaScript number can hold. A replay keeps no digest, so it needs no key."""
    return int.from_bytes(sha1((key + text).encode(), usedforsecurity=False).digest()[:6])


def describe_call(tool: str, arguments: object, fields: ToolFields | None) -> CallSummary:
    text: dict[str, Scalar] = {}
    sizes: dict[str, int | None] = {}
    if fields and isinstance(arguments, dict):
        text = {name: value for name in fields.text if _travels(value := arguments.get(name))}
        for name, syntax in (fields.shell or {}).items():
            if isinstance(command := text.get(name), str):
                text[name] = without_content(command, syntax, digest)
        for name, value in islice(arguments.items(), MAX_ARGUMENTS):
            if name not in text:
                sizes[name[:NAME_CHARS]] = len(value.encode()) if isinstance(value, str) else None
        if fields.ignore:
            arguments = {name: value for name, value in arguments.items() if name not in fields.ignore}
    return CallSummary(digest(f"[{_canonical(tool)},{_canonical(arguments)}]"), text, sizes)


def _travels(value: object) -> TypeGuard[Scalar]:
    return isinstance(value, str) or (isinstance(value, int) and abs(value) < 2**53)


def describe_result(content: list[dict[str, Any]]) -> ResultSummary:
    output = "\n".join(
        [b["text"] if isinstance(b.get("text"), str) else msgspec.json.encode(b).decode() for b in content]
    )
    return ResultSummary(
        digest=digest(output),
        size=len(output.encode()),
        exit=_exit_status(output),
        empty=len(output) <= 128 and _EXIT.sub("", output).strip() in ("", "(no output)"),
        promoted=bool(_PROMOTED.search(output[-512:])),
    )


def _exit_status(output: str) -> int:
    """The status that the marker at the end of a command's output gives, or 0."""
    tail = output[-64:]
    if not tail.endswith("]"):
        return 0
    if marker := _EXIT.search(tail):
        status = int(marker[1])
        return status if abs(status) <= 2**32 else 0
    return 128 if _KILLED.search(tail) else 0


def _canonical(value: object) -> str:
    """A value spelled so that equal values give equal text. Lengths and literals are JavaScript's."""
    if isinstance(value, str):
        utf16_length = len(value) if value.isascii() else len(value.encode("utf-16-le")) // 2
        return f'{utf16_length}"{value}'
    if isinstance(value, dict):
        return "{" + ",".join([_canonical(key) + _canonical(value[key]) for key in sorted(value)]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value)) + "]"
    return msgspec.json.encode(value).decode().removesuffix(".0")
