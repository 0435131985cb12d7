"""opencode's tools, the words for them, and what its plugin can do."""

from policies.events import Phrases
from policies.tools import Tool
from policies.traits import Traits

TRAITS = Traits(
    name="opencode",
    tools={
        "write": Tool("write", "filePath", "content"),
        "edit": Tool("write", "filePath", "newString"),
        "apply_patch": Tool("write", path="paths", text="patch", many=True, moves="moves"),
        "read": Tool("read", "filePath"),
        "bash": Tool("shell", command="command", workdir="workdir", timeout="timeout", ignore=("description",)),
        "task": Tool(ignore=("description",)),
        "todowrite": Tool(inert=True),
        "question": Tool("ask"),
    },
    exempt=("plan_exit", "question", "todowrite"),
    home=".opencode",
    own_files=("{home}/plans/*.md", "*/share/opencode/plans/*.md"),
    phrases=Phrases(run_in_background="with `&` and its output in a file, and read that later", command="/sidecar"),
    abilities=frozenset(
        {"deny", "notice", "stop", "followup", "step", "hold", "retry", "cancel", "task", "inspect", "command"}
    ),
    lacks=frozenset({"ask", "windows", "interrupted_usage", "earlier_clock"}),
)
