"""Reads the payloads of Copilot CLI's hooks and words their answers. It is installed beside the hook."""

import re
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from sidecar.host.clients import notes
else:
    import notes

MESSAGE = ""
EVENTS = {
    "userPromptSubmitted": "UserPromptSubmit",
    "preToolUse": "PreToolUse",
    "permissionRequest": "Gate",
    "notification": "PermissionRequest",
    "postToolUse": "PostToolUse",
    "postToolUseFailure": "PostToolUse",
    "agentStop": "Stop",
}
OF_A_SUBAGENT = {"UserPromptSubmit": "SubagentStart", "Stop": "SubagentStop"}
CANDIDATES = 16

_STATUS = re.compile(r"\n?<(?:shellId: \S{1,64} )?(?:completed|exited) with exit code (-?\d{1,9})>\s*$")


def read_hook(payload: dict[str, Any]) -> dict[str, Any]:
    """A payload names neither its event nor Copilot's folder, so the hook's command does."""
    name, home = notes.hook_arguments(payload)
    event, agent, parent = EVENTS[name], payload.get("agentId"), payload.get("parentAgentId") or ""
    root = _root_of(home, parent) if parent else payload["sessionId"]
    tool, arguments = payload.get("toolName") or "", payload.get("toolArgs")
    result = payload.get("toolResult") or {}
    output, exit_code = result_of(tool, str(result.get("textResultForLlm") or payload.get("error") or ""))
    if name == "notification" and payload.get("notification_type") != "permission_prompt":
        event = "Notification"
    if event == "UserPromptSubmit" and str(payload.get("prompt")).lstrip().startswith("<system_notification>"):
        event = "Step"  # word that background work has ended. No person wrote it, so it refills no budget
    fields = {
        "event": OF_A_SUBAGENT.get(event, event) if parent else event,
        "thread": agent if agent and parent else root,
        "root": root,
        "parent": parent,
        "turn_id": str(payload["timestamp"]) if event == "UserPromptSubmit" else "",
        "cwd": payload["cwd"],
        "model": "",
        "transcript": str(Path(home, "session-state", root, "events.jsonl")),
        "call": "",
        "outer_call": "",
        "tool": tool,
        "arguments": arguments,
        "prompt": "" if parent else str(payload.get("prompt") or ""),
        "output": output,
        "exit": exit_code,
        "failed": name == "postToolUseFailure",
    }
    return fields | (describe_patch(tool, arguments) if event == "PreToolUse" else {})


def describe_patch(tool: str, arguments: Any) -> dict[str, Any]:
    """Returns the `text` and `sizes` of a patch, which is a bare string or an argument. Empty for another call."""
    if tool != "apply_patch":
        return {}
    return notes.describe_patch("\n".join(map(str, arguments.values() if isinstance(arguments, dict) else [arguments])))


def result_of(tool: str, output: str) -> "tuple[str, int | None]":
    """Returns a call's output, without the shell's number that would make each a new one, and any exit code."""
    found = _STATUS.search(output, max(0, len(output) - 200)) if tool == "bash" else None
    return (output[: found.start()], int(found[1])) if found else (output, None)


def _root_of(home: str, parent: str) -> str:
    """Returns the session at the top of a subagent's tree. Only it has a log, which names all the others."""
    if Path(home, "session-state", parent).is_dir():
        return parent
    logs = sorted(Path(home).glob("session-state/*/events.jsonl"), key=lambda log: -log.stat().st_mtime_ns)
    for log in logs[:CANDIDATES]:
        with suppress(OSError, ValueError), log.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as text:
            if text.rfind(f'"agentId":"{parent}"'.encode()) >= 0:
                return log.parent.name
    return parent


def answer_for(event: str, *, deny: str = "", stop: bool = False, notice: str = "", show: str = "") -> Any:
    """Words an answer. What is for the person has been shown already, as `progress`."""
    if not deny:
        return {"additionalContext": notice} if notice and event == "PostToolUse" else {}
    if event == "Gate":
        return {"behavior": "deny", "message": deny, "interrupt": True}
    if event == "PreToolUse":
        return {"permissionDecision": "deny", "permissionDecisionReason": deny}
    return notes.block(deny)


def progress(text: str) -> Any:
    return {"type": "progress", "message": text}


def hides_refusals(argv: list[str]) -> bool:
    return is_headless(argv) and ("-s" in argv or "--silent" in argv)


def is_headless(argv: list[str]) -> bool:
    return any(word.partition("=")[0] in ("-p", "--prompt") for word in argv)
