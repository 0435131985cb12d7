"""Recognises a shell that Gemini CLI has started. A person's `!command` has the same marks as the agent's."""

from sidecar.harnesses.shell_marks import ShellMarks

MARKS = ShellMarks(
    program=r"(^|/)gemini(\.js)?$",
    session="GEMINI_SESSION_ID",
    owner=lambda env: "agent" if env.get("GEMINI_CLI") == "1" else "",
)
