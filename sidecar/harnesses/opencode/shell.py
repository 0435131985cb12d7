"""Recognises a shell that opencode has started. A person's `!command` has the same marks."""

from sidecar.harnesses.shell_marks import ShellMarks

MARKS = ShellMarks(
    program=r"(^|/)\.?opencode(\.exe)?$",
    session="SIDECAR_OPENCODE_SESSION",
    owner=lambda env: "agent" if env.get("OPENCODE_PID") else "",
)
