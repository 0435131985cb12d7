"""Describes a transcript's tool calls and results as the gateway describes those that Codex's hooks report."""

import re
import shlex
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from sidecar.harnesses.codex.dialect import describe_patch
from sidecar.harnesses.codex.logs.entries import Call, Item
from sidecar.harnesses.log_lines import FAULTS, decode
from sidecar.host.clients.notes import describe_call, describe_output
from sidecar.protocol import digests, wire

SHELLS = ("shell", "shell_command", "exec_command", "container.exec")
SCRIPT = "exec"
"""Code mode's one tool. The calls that its script makes fire the hooks."""
UNHOOKED = (SCRIPT, "wait", "write_stdin")
ITEM_TOOLS = {"CommandExecution": "Bash", "FileChange": "apply_patch"}
"""In code mode a call shows only as the item that it completed."""

_ANY: Decoder[Any] = Decoder()
_CHANGES = Decoder(dict[str, dict[str, Any]])
_HEADING = re.compile(r"(?:(?:Chunk ID|Wall time|Process|Exit code|Original token|Total output)[^\n]*\n)+Output:\n?")
_EXIT = re.compile(r"(?:exited with code|Exit code:) (-?\d{1,9})")
_REFUSED = re.compile(rb'rejected by user|aborted by user|^"(aborted|unsupported (custom tool )?call)')
_DENIED = re.compile(rb"blocked by PreToolUse hook")
_SCRIPT_DENIED = re.compile(rb'"text":"Script error:\\n[\w ]* blocked by PreToolUse hook')
_PATCH_FAILED = re.compile(rb'"(apply_patch verification failed|error:|Exit code: [1-9])')


def tool_of(call: Call) -> str | None:
    """Returns the name that a hook gives the tool, or None for a call that fires no hook."""
    if call.name in SHELLS:
        return "Bash"
    return None if call.name in UNHOOKED else f"{call.namespace or ''}{call.name}"[: digests.NAME_CHARS]


def describe(tool: str, source: Call | Item, fields: wire.ToolFields | None) -> dict[str, Any]:
    arguments = _of_call(tool, source) if isinstance(source, Call) else _of_item(tool, source)
    return describe_call(tool, arguments, msgspec.structs.asdict(fields) if fields else None) | describe_patch(
        tool, arguments
    )


def outcome_of(tool: str, output: Raw) -> str:
    head = bytes(memoryview(output)[:128])
    if _DENIED.search(head):
        return "denied"
    if _REFUSED.search(head):
        return "refused"
    return "error" if tool == "apply_patch" and _PATCH_FAILED.match(head) else "ok"


def was_blocked(output: Raw) -> bool:
    """Whether a denial ended a script. Its error follows whatever the script had printed."""
    return bool(_SCRIPT_DENIED.search(memoryview(output)))


def describe_result(output: Raw) -> dict[str, Any]:
    """Sums up a call's output without the timing that Codex wraps it in, which would make every result a new one."""
    text, status = decode(_ANY, output) or "", 0
    text = text if isinstance(text, str) else msgspec.json.encode(text).decode()
    if heading := _HEADING.match(text):
        exited = _EXIT.search(heading[0])
        text, status = text[heading.end() :], int(exited[1]) if exited else 0
    elif text.startswith('{"output":'):
        with suppress(*FAULTS, KeyError, TypeError):
            wrapped = decode(_ANY, text)
            text, status = str(wrapped["output"]), int(wrapped["metadata"]["exit_code"]) % 2**32
    return describe_output(text) | {"exit": status}


def _of_call(tool: str, call: Call) -> Any:
    arguments = decode(_ANY, call.arguments)
    with suppress(*FAULTS, TypeError):
        arguments = decode(_ANY, arguments)
    given = arguments if isinstance(arguments, dict) else {}
    if tool == "Bash":
        return {"command": _script(given.get("cmd") or given.get("command"))}
    if tool == "apply_patch":
        return {"command": given.get("input") or decode(_ANY, call.input)}
    return arguments or decode(_ANY, call.input)


def _of_item(tool: str, item: Item) -> dict[str, str]:
    if tool == "Bash":
        return {"command": _script(decode(_ANY, item.command))}
    patch = []
    for path, change in decode(_CHANGES, item.changes).items():
        patch.append(f"*** Update File: {path}")
        if change.get("move_path"):
            patch.append(f"*** Move to: {change['move_path']}")
        if change.get("type") == "add":
            patch += [f"+{line}" for line in str(change.get("content", "")).splitlines()]
        else:
            patch.append(str(change.get("unified_diff", "")))
    return {"command": "\n".join([*patch, ""])}


def _script(command: object) -> str:
    """Returns the text that a shell was given, from `["bash", "-lc", text]` or any other form."""
    if not isinstance(command, list):
        return str(command or "")
    words = list(map(str, command))
    return words[2] if len(words) == len(("sh", "-c", "")) and words[1] in ("-c", "-lc") else shlex.join(words)
