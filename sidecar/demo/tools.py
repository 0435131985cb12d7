"""Builds calls of dsh's tools, for the scripted model to make in the demo and the tests."""

from typing import Any

from sidecar.demo.model import ToolUse


def write(path: str, content: str = "x\n") -> ToolUse:
    return "write", {"file_path": path, "content": content}


def edit(path: str, old: str, new: str) -> ToolUse:
    return "edit", {"file_path": path, "old_string": old, "new_string": new}


def read(path: str, **more: Any) -> ToolUse:
    return "read", {"file_path": path, **more}


def bash(command: str, **more: Any) -> ToolUse:
    return "bash", {"command": command, "description": "Run a command", **more}


def subagent(prompt: str) -> ToolUse:
    return "subagent", {"description": "A helper", "prompt": prompt}
