"""Recognises a shell that dsh has started. dsh has no way for a person to run a command in it."""

from sidecar.harnesses.shell_marks import ShellMarks

SESSION = "DSH_SESSION_ID"

MARKS = ShellMarks(
    program=r"(^|/)(dsh|deepseek-harness-sdk-runtime[\w-]*)$",
    session=SESSION,
    owner=lambda env: "agent" if env.get("DSH_SHELL") or env.get(SESSION) else "",
)
