"""Recognises a shell that Copilot CLI has started."""

from sidecar.harnesses.shell_marks import ShellMarks

MARKS = ShellMarks(
    program=r"(^|/)copilot$",
    session="COPILOT_AGENT_SESSION_ID",
    owner=lambda env: "agent" if env.get("COPILOT_CLI") == "1" else "",
)
