"""Reduces a hook's payload to a note that holds no prompt, file content or tool output, and words Codex's answer.

The gateway and a hook that nobody answers both use it, so it needs the standard library only.
"""

import json
import os
import re
from hashlib import blake2b
from pathlib import Path
from typing import Any

MAX_ARGUMENTS = 256
NAME_CHARS = 256
_FILE = re.compile(r"^[ \t]*\*\*\* (?:Add File|Update File|Delete File|Move to): (.+?)\s*$", re.MULTILINE)
_ADDED = re.compile(r"^\+(.*\n?)", re.MULTILINE)
_TAKES_CONTEXT = ("PreToolUse", "PostToolUse", "UserPromptSubmit")
_FLAGS = re.compile(
    r"--(oss|search|no-daemon|no-alt-screen|full-auto|yolo|strict-config|dangerously-[a-z-]+|.*=.*)", re.S
)


def note_of(hook: dict[str, Any], tools: dict[str, Any], at: int) -> dict[str, Any]:
    """`tools` says, by tool, which arguments the daemon wants as text."""
    event = hook["hook_event_name"]
    transcript = hook.get("agent_transcript_path" if event == "SubagentStop" else "transcript_path") or ""
    note = {
        "event": event,
        "at": at,
        "thread": hook.get("agent_id") or hook["session_id"],
        "root": hook["session_id"],
        "turn_id": hook.get("turn_id") or "",
        "cwd": hook["cwd"],
        "model": hook.get("model") or "",
        "transcript": transcript,
        "offset": _length_of(transcript),
        "call": hook.get("tool_use_id") or "",
        "outer_call": hook.get("parent_tool_use_id") or "",
        "tool": (hook.get("tool_name") or "")[:NAME_CHARS],
    }
    if event == "PreToolUse":
        return note | describe_call(note["tool"], hook.get("tool_input"), tools.get(note["tool"]))
    if event == "PostToolUse":
        output = hook.get("tool_response") or ""
        output = output if isinstance(output, str) else json.dumps(output)
        return note | {"digest": _digest(output), "size": _size(output), "empty": not output.strip()}
    return note


def describe_call(tool: str, arguments: Any, fields: dict[str, Any] | None) -> dict[str, Any]:
    """The `digest`, `text` and `sizes` of a call. Of a patch, only the paths and the size of what it adds travel."""
    text: dict[str, str | bool] = {}
    sizes: dict[str, int | None] = {}
    if tool == "apply_patch" and isinstance(arguments, dict):
        patch = str(arguments.get("command"))
        text, sizes = {"paths": "\n".join(_FILE.findall(patch))}, {"patch": sum(map(_size, _ADDED.findall(patch)))}
    elif fields and isinstance(arguments, dict):
        for name, value in list(arguments.items())[:MAX_ARGUMENTS]:
            if name in fields.get("text", ()) and isinstance(value, str | bool):
                text[name] = value
            else:
                sizes[name[:NAME_CHARS]] = _size(value) if isinstance(value, str) else None
        arguments = {name: value for name, value in arguments.items() if name not in fields.get("ignore", ())}
    return {"digest": _digest(json.dumps([tool, arguments], sort_keys=True)), "text": text, "sizes": sizes}


def answer_for(event: str, *, deny: str = "", notice: str = "", show: str = "") -> dict[str, Any]:
    """Codex runs a call whose answer has a field that its event does not take, even beside a denial."""
    answer: dict[str, Any] = {"systemMessage": show} if show and event != "SessionEnd" else {}
    own = {"additionalContext": notice} if notice and event in _TAKES_CONTEXT else {}
    if deny and event == "PreToolUse":
        own |= {"permissionDecision": "deny", "permissionDecisionReason": deny}
    elif deny and event == "UserPromptSubmit":
        answer |= {"continue": False, "stopReason": deny}
    return answer | ({"hookSpecificOutput": {"hookEventName": event, **own}} if own else {})


def runs_exec(argv: list[str]) -> bool:
    """Whether a command line is surely `codex exec`. An option that is not known is taken to have a value."""
    if not argv or not Path(argv[0]).name.startswith("codex"):
        return False
    words = iter(argv[1:])
    for word in words:
        if not word.startswith("-"):
            return word in ("exec", "e")
        if not _FLAGS.fullmatch(word) and (word.startswith("--") or len(word) == len("-c")):
            next(words, None)
    return False


def _length_of(path: str) -> int:
    try:
        return os.path.getsize(path)  # noqa: PTH202
    except (OSError, ValueError):
        return 0


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=6).digest())
