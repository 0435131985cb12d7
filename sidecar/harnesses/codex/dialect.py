"""Reads the payloads of Codex's hooks and words their answers. It is installed beside the hook, as its `Dialect`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from sidecar.host.clients import notes
else:
    import notes

MESSAGE = "systemMessage"

_THREAD = re.compile(r"rollout-[0-9T-]{19}-([0-9a-f-]{36})[^/]*$")
_TAKES_CONTEXT = ("PreToolUse", "PostToolUse", "UserPromptSubmit")
_FLAGS = re.compile(
    r"--(oss|search|no-daemon|no-alt-screen|full-auto|yolo|strict-config|approve-for-me|worktree|dangerously-.+|.*=.*"
    r"|skip-git-repo-check|trust|ephemeral|ignore-user-config|ignore-rules|json|experimental-json|last|all|cloud)",
    re.S,
)
_FIRST_RUN_ONLY = re.compile(r"--(last|all|image(=.*)?)|-i.*", re.S)


def read_hook(payload: dict[str, Any]) -> dict[str, Any]:
    event = payload["hook_event_name"]
    # A review's hooks name no agent, but it is a thread of its own, with its own transcript.
    named = _THREAD.search(payload.get("transcript_path") or "")
    fields = {
        "event": event,
        "thread": payload.get("agent_id") or (named[1] if named else payload["session_id"]),
        "root": payload["session_id"],
        "turn_id": payload.get("turn_id") or "",
        "cwd": payload["cwd"],
        "model": payload.get("model") or "",
        "transcript": payload.get("agent_transcript_path" if event == "SubagentStop" else "transcript_path") or "",
        "call": payload.get("tool_use_id") or "",
        "outer_call": payload.get("parent_tool_use_id") or "",
        "tool": payload.get("tool_name") or "",
        "arguments": payload.get("tool_input"),
        "prompt": str(payload.get("prompt") or "") if not payload.get("agent_id") else "",
        "output": payload.get("tool_response") or "",
    }
    return fields | (describe_patch(fields["tool"], fields["arguments"]) if event == "PreToolUse" else {})


def describe_patch(tool: str, arguments: Any) -> dict[str, Any]:
    """Returns the `text` and `sizes` of a patch: its paths, and the size of what it adds. Empty for another call."""
    if tool != "apply_patch" or not isinstance(arguments, dict):
        return {}
    return notes.describe_patch(str(arguments.get("command")))


def answer_for(event: str, *, deny: str = "", stop: bool = False, notice: str = "", show: str = "") -> Any:
    """Words an answer. Codex runs a call whose answer has a field that its event does not take, even if denied."""
    answer: dict[str, Any] = {MESSAGE: show} if show and event != "SessionEnd" else {}
    own = {"additionalContext": notice} if notice and event in _TAKES_CONTEXT else {}
    if deny and event == "PreToolUse":
        own |= {"permissionDecision": "deny", "permissionDecisionReason": deny}
    elif stop and event == "UserPromptSubmit":
        answer |= {"continue": False, "stopReason": deny}
    return answer | ({"hookSpecificOutput": {"hookEventName": event, **own}} if own else {})


def progress(text: str) -> Any:
    return None


def hides_refusals(argv: list[str]) -> bool:
    return is_headless(argv)


def is_headless(argv: list[str]) -> bool:
    """Whether a command line is surely `codex exec` or `codex review`."""
    return bool(argv) and Path(argv[0]).name.startswith("codex") and subcommand_of(argv[1:]) in ("exec", "e", "review")


def resume_arguments(arguments: list[str]) -> list[str] | None:
    """Turns the arguments of `codex exec` into the start of those that go on with its session, or else None."""
    kept, positional, words = [], [], iter(arguments)
    for word in words:
        if word == "--":
            break
        if word == "-" or not word.startswith("-"):
            positional.append(word)
            kept += ["exec"] if len(positional) == 1 else []
            continue
        takes_value = not _FLAGS.fullmatch(word) and (word.startswith("--") or len(word) == len("-c"))
        option = [word, next(words, "")] if takes_value else [word]
        kept += [] if _FIRST_RUN_ONLY.fullmatch(word) else option
    is_exec = positional[:1] in (["exec"], ["e"]) and positional[1:2] != ["review"]
    return [*kept, "resume"] if is_exec and "--worktree" not in kept else None


def subcommand_of(arguments: list[str]) -> str:
    """Returns the first word that is no option. An option that is not known is taken to have a value."""
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            return word
        if not _FLAGS.fullmatch(word) and (word.startswith("--") or len(word) == len("-c")):
            next(words, None)
    return ""
