"""Claude Code's tools, the words for them, and what its mod can do."""

from policies.events import Phrases
from policies.tools import Tool
from policies.traits import Traits

TRAITS = Traits(
    name="claude-code",
    tools={
        "Write": Tool("write", "file_path", "content"),
        "Edit": Tool("write", "file_path", "new_string"),
        "NotebookEdit": Tool("write", "notebook_path", "new_source", text_optional=True),
        "Read": Tool("read", "file_path"),
        "Bash": Tool(
            "shell", command="command", background="run_in_background", timeout="timeout", ignore=("description",)
        ),
        "Agent": Tool(ignore=("description",)),
        "TodoWrite": Tool(inert=True),
        # These two return at once. What they wait for starts a later turn.
        "Monitor": Tool(inert=True, ignore=("description",)),
        "ScheduleWakeup": Tool(inert=True),
        "TaskOutput": Tool("wait"),
        "AskUserQuestion": Tool("ask"),
    },
    exempt=("AskUserQuestion", "ExitPlanMode", "SendMessage", "TaskCreate", "TaskUpdate", "TodoWrite"),
    home=".claude",
    own_files=("{home}/plans/*.md", "{home}/projects/*/memory/*.md", "{home}/agent-memory/*.md"),
    phrases=Phrases(
        run_in_background="with run_in_background: true, and Read its output file when it is done",
        wait_between_polls="run the wait as one command with run_in_background: true, which tells you when it ends",
        command="/sidecar",
    ),
    abilities=frozenset(
        {"deny", "notice", "stop", "followup", "step", "hold", "retry", "cancel", "task", "inspect", "ask", "command"}
    ),
    # Claude Code itself moves a command to the background after two minutes.
    defaults={"guards.slow_block_ms": 120_000},
)
