"""Reads the payloads of Gemini CLI's hooks and words their answers. It is installed beside the hook."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

MESSAGE = "systemMessage"
EVENTS = {
    "BeforeAgent": "UserPromptSubmit",
    "BeforeModel": "Step",
    "AfterModel": "CutOff",
    "BeforeTool": "PreToolUse",
    "Notification": "PermissionRequest",
    "AfterTool": "PostToolUse",
    "AfterAgent": "Stop",
    "SessionEnd": "SessionEnd",
}
SHELL = "run_shell_command"
STREAMED = "streamed-"
"""With a process's id, names the file in the hook folder's `sessions` that each chunk of a reply touches."""
CANDIDATES = 16
TAIL_BYTES = 256 << 10

_EXIT = re.compile(r"^Exit Code: (-?\d{1,9})$", re.M)
_WRAPPING = re.compile(r"^(</?untrusted_context>|Process Group PGID: \d+|Output: \(empty\))$\n?", re.M)


def read_hook(payload: dict[str, Any]) -> dict[str, Any]:
    event, root = EVENTS[payload["hook_event_name"]], payload["session_id"]
    tool, response = payload.get("tool_name") or "", payload.get("tool_response") or {}
    transcript = own = os.path.realpath(payload["transcript_path"]) if payload.get("transcript_path") else ""
    if own and event not in ("UserPromptSubmit", "Stop", "SessionEnd") and tool != "invoke_agent":
        transcript = _transcript_of(Path(own), root, tool, payload.get("tool_input"))
    output, exit_code = result_of(tool, response.get("llmContent") or "")
    return {
        "event": event,
        "thread": root if transcript == own else Path(transcript).stem,
        "root": root,
        "turn_id": payload["timestamp"] if event == "UserPromptSubmit" else "",
        "cwd": payload["cwd"],
        "model": (payload.get("llm_request") or {}).get("model") or "",
        "transcript": transcript,
        "call": "",
        "outer_call": "",
        "tool": tool,
        "arguments": payload.get("tool_input"),
        "prompt": str(payload.get("prompt") or "") if event == "UserPromptSubmit" else "",
        "output": output,
        "exit": exit_code,
        "failed": bool(response.get("error")),
    }


def result_of(tool: str, output: Any) -> "tuple[Any, int | None]":
    """Returns a call's output, without the process id that would make each a new one, and any exit code."""
    if tool != SHELL or not isinstance(output, str):
        return output, None
    return _WRAPPING.sub("", output), int([0, *_EXIT.findall(output[-200:])][-1])


def _transcript_of(own: Path, root: str, tool: str, arguments: Any) -> str:
    """Returns the transcript of the agent that a hook is about, since a subagent's hooks look like the root's.

    An agent writes to its transcript just before each hook. So it is the latest that has the call, or else the latest.
    """
    with suppress(OSError):
        if subagents := list((own.parent / root).glob("*.jsonl")):
            latest = sorted([own, *subagents], key=lambda file: -file.stat().st_mtime_ns)[:CANDIDATES]
            call = json.dumps({"name": tool, "args": arguments}, ensure_ascii=False, separators=(",", ":"))[1:-1]
            scheduled = f'{call},"status":"scheduled"'.encode(errors="replace")
            return str(next((file for file in latest if tool and scheduled in _tail(file)), latest[0]))
    return str(own)


def _tail(file: Path) -> bytes:
    with file.open("rb") as content:
        content.seek(max(0, file.stat().st_size - TAIL_BYTES))
        return content.read()


def answer_for(event: str, *, deny: str = "", stop: bool = False, notice: str = "", show: str = "") -> Any:
    answer: dict[str, Any] = {MESSAGE: show} if show else {}
    if stop:
        return answer | {"continue": False, "stopReason": deny}
    if deny:
        return answer | {"decision": "deny", "reason": deny}
    if notice and event in ("UserPromptSubmit", "PostToolUse"):
        answer["hookSpecificOutput"] = {"additionalContext": notice}
    return answer


def progress(text: str) -> Any:
    return None


def hides_refusals(argv: list[str]) -> bool:
    return False


def is_headless(argv: list[str]) -> bool:
    return any(word.partition("=")[0] in ("-p", "--prompt") for word in argv)
