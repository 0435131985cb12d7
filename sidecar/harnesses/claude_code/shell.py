"""Recognises a shell that Claude Code has started.

A person's `!command` has the same marks, so it counts as the agent's.
"""

from sidecar.harnesses.shell_marks import ShellMarks

SESSION = "CLAUDE_CODE_SESSION_ID"

MARKS = ShellMarks(
    program=r"(^|/)claude(\.exe)?$|/claude/versions/[^/]+$|/claude-code/cli\.js$",
    session=SESSION,
    owner=lambda env: "agent" if env.get(SESSION) else "",
)
