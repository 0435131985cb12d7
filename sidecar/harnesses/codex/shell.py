"""Recognises a shell that Codex has started, and tells the agent's from a person's `!command`."""

from collections.abc import Mapping

from sidecar.harnesses.shell_marks import Owner, ShellMarks

SESSION = "CODEX_THREAD_ID"
FOR_A_MODEL = {"TERM": "dumb", "NO_COLOR": "1", "GH_PAGER": "cat"}
"""Codex sets these for the agent's commands only. They remain when its own variables are unset."""


def _owner(env: Mapping[str, str]) -> Owner:
    if env.get("CODEX_TOOL_CALL_ID"):
        return "agent"
    if not env.get(SESSION):
        return ""
    return "agent" if env.get("CODEX_CI") or FOR_A_MODEL.items() <= env.items() else "person"


MARKS = ShellMarks(program=r"(^|/)codex(\.js)?$", session=SESSION, owner=_owner)
