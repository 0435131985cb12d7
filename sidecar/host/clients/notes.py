"""Reduces a hook's payload to a note that holds no prompt, file content or tool output.

The gateway and a hook that nobody answers both use it.
"""

import json
import os
import re
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING or __package__:
    from sidecar.protocol.shell_text import without_content
else:
    from shell_text import without_content

MAX_ARGUMENTS = 256
NAME_CHARS = 256
MAX_ECHO_CHARS = 4096
MAX_TEXT_BYTES = 1 << 20
"""Of a call's shell text or paths, as JSON. Neither Linux nor macOS passes a longer command to a shell."""
RECORDER_OPS = {
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before",
    "PermissionRequest": "wait",
    "PostToolUse": "after",
}
RECORDER_OPS |= dict.fromkeys(("Stop", "SubagentStop", "Interrupt", "SessionEnd"), "end")
COMMAND = re.compile(
    r"sidecar(?: +((?:status|allow|stop|diff|undo|redo|-{0,2}help)(?: +[^\s?]+)?(?: +-[^\n]{1,4000})?))?"
)
"""A prompt that is one of our commands. Only a flag may follow its first argument, so that prose reaches the model."""
_FILE = re.compile(r"^[ \t]*\*\*\* (?:Add File|Update File|Delete File|Move to): (.+?)\s*$", re.MULTILINE)
_MOVE = re.compile(r"^[ \t]*\*\*\* Update File: (.+?)\s*\n[ \t]*\*\*\* Move to: (.+?)\s*$", re.MULTILINE)
_ADDED = re.compile(r"^\+(.*\n?)", re.MULTILINE)


class Dialect(Protocol):
    """A module that reads one harness's payloads and words its answers. It is installed beside the hook."""

    MESSAGE: str
    """The field of an answer that holds the text for the person, if there is one."""

    def read_hook(self, payload: dict[str, Any]) -> dict[str, Any]:
        """Returns the fields of a `Note` that the payload gives, with `arguments` and `output`, or a `prompt`."""

    def answer_for(self, event: str, *, deny: str = "", stop: bool = False, notice: str = "", show: str = "") -> Any:
        """Returns the JSON to print. `stop` says that the denial ends the turn, and `show` is for the person."""

    def progress(self, text: str) -> Any:
        """Returns the JSON line that shows the person a text while the hook runs, or None."""

    def hides_refusals(self, argv: list[str]) -> bool:
        """Whether the harness with that command line does not show why a prompt was kept from the model."""

    def is_headless(self, argv: list[str]) -> bool:
        """Whether that command line is surely of a run that has no interface, and ends with its turn."""


def block(text: str) -> dict[str, Any]:
    """Returns the answer that keeps a prompt from the model and shows the text, or that sends a `Stop` back with it."""
    return {"decision": "block", "reason": text}


def hook_arguments(payload: dict[str, Any]) -> list[str]:
    """Returns the words that followed the hook's command. They say what a harness leaves out of its payloads."""
    return [bytes.fromhex(word).decode() for word in payload["hook_arguments"]]


def describe_patch(patch: str) -> dict[str, Any]:
    """Returns the `text` and `sizes` of a call of OpenAI's `apply_patch`: its paths, and the size of what it adds."""
    text = {"paths": "\n".join(_FILE.findall(patch))}
    if moves := _MOVE.findall(patch):
        text["moves"] = "\n".join(path for move in moves for path in move)
    return {"text": text, "sizes": {"patch": _size("".join(_ADDED.findall(patch)))}}


def read_digest_key(folder: Path) -> bytes:
    """Returns the host's key for digests from a hook folder or, if it is not there, one that nobody else has."""
    try:
        return (folder / "digest-key").read_bytes()[: blake2b.MAX_KEY_SIZE] or os.urandom(32)
    except OSError:
        return os.urandom(32)


def note_of(dialect: Dialect, payload: dict[str, Any], tools: dict[str, Any], at: int, key: bytes) -> dict[str, Any]:
    """Returns the note for a payload. `tools` says, by tool, which arguments the daemon wants as text."""
    note = dialect.read_hook(payload)
    arguments, output = note.pop("arguments", None), note.pop("output", "")
    if typed := COMMAND.fullmatch(note.pop("prompt", "").strip()):
        note["command"] = typed[1] or "status"
    note |= {"at": at, "offset": _length_of(note["transcript"]), "tool": note["tool"][:NAME_CHARS]}
    if note["event"] in ("PreToolUse", "PostToolUse") and not note["call"]:  # its two hooks share nothing else
        note["call"] = f"{_digest(json.dumps([note['tool'], arguments], sort_keys=True), key):012x}"
    if note["event"] == "PreToolUse":
        note = describe_call(note["tool"], arguments, tools.get(note["tool"]), key) | note
        return note | {"text": {}, "too_long": True} if len(json.dumps(note["text"])) > MAX_TEXT_BYTES else note
    if note["event"] == "PostToolUse":
        text = output if isinstance(output, str) else json.dumps(output)
        return note | describe_output(text, key) | {"echoed": note["tool"] not in tools and _echoes(arguments, text)}
    return note


def recorder_request(note: dict[str, Any], arguments: Any, settings: dict[str, Any], harness: str) -> dict[str, Any]:
    """Returns what a hook asks of the checkpoint recorder, or nothing. `arguments` are a call's own, if at hand."""
    op, fields = RECORDER_OPS.get(note["event"]), settings["tools"].get(note["tool"])
    # An MCP server's tool that the settings do not describe may write anywhere.
    writes = bool(fields.get("writer")) if fields else note["tool"].startswith("mcp__")
    if not (op and settings.get("checkpoints")) or (op in ("before", "wait", "after") and not writes):
        return {}
    if op == "prompt" and note["thread"] != note["root"]:
        return {}
    request = {name: note[name] for name in ("root", "pid", "call", "outer_call")}
    request |= {"op": op, "session": note["thread"], "workspace": note["cwd"], "prompt": note["turn_id"]}
    request |= {"harness": harness, "settings": settings["checkpoints"], "omits_ends": True}
    if op == "before" and fields:
        whole = arguments if isinstance(arguments, dict) else {}  # a note holds a command without its scripts
        commands = {name: whole[name] for name in fields.get("shell") or () if isinstance(whole.get(name), str)}
        request |= {"writer": fields["writer"], "text": note["text"] | commands}
    return request


def describe_call(tool: str, arguments: Any, fields: dict[str, Any] | None, key: bytes = b"") -> dict[str, Any]:
    """Returns the `digest`, `text`, `sizes`, `shell` and `salt` of a call."""
    digest, shell = partial(_digest, key=key), (fields or {}).get("shell")
    text: dict[str, str | int] = {}
    sizes: dict[str, int | None] = {}
    if fields and isinstance(arguments, dict):
        for name, value in list(arguments.items())[:MAX_ARGUMENTS]:
            if name in fields.get("text", ()) and (
                isinstance(value, str) or (isinstance(value, int) and abs(value) < 2**53)
            ):
                text[name] = value
            else:
                sizes[name[:NAME_CHARS]] = _size(value) if isinstance(value, str) else None
        arguments = {name: value for name, value in arguments.items() if name not in fields.get("ignore", ())}
    for name, syntax in (shell or {}).items():
        if isinstance(command := text.get(name), str):
            text[name] = without_content(command, syntax, digest)
    salt = f"{digest('salt 1')}.{digest('salt 2')}" if shell else ""
    whole = digest(json.dumps([tool, arguments], sort_keys=True))
    return {"digest": whole, "text": text, "sizes": sizes, "shell": shell, "salt": salt}


def describe_output(output: str, key: bytes = b"") -> dict[str, Any]:
    """Returns the `digest`, `size` and `empty` of a call's result."""
    return {"digest": _digest(output, key), "size": _size(output), "empty": not output.strip()}


def _echoes(arguments: Any, output: str) -> bool:
    """Whether a result only repeats its call's arguments. js/echoes.js has its twin."""
    if len(output) > MAX_ECHO_CHARS or not (text := output.strip()):
        return False
    spell = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
    return text in (given := spell(arguments)) or spell(text)[1:-1] in given


def _length_of(path: str) -> int:
    try:
        return os.path.getsize(path)  # noqa: PTH202
    except (OSError, ValueError):
        return 0


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _digest(text: str, key: bytes) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=6, key=key).digest())
