"""Copilot CLI's tools, the words for them, and what the gateway can do there."""

from policies.events import Phrases
from policies.tools import Tool
from policies.traits import Traits

TRAITS = Traits(
    name="copilot",
    tools={
        "bash": Tool("shell", command="command", background="detach", ignore=("description", "shellId")),
        "create": Tool("write", "path", "file_text"),
        "edit": Tool("write", "path", "new_str", text_optional=True),
        "apply_patch": Tool("write", path="paths", text="patch", many=True, moves="moves"),
        "view": Tool("read", "path"),
        "report_intent": Tool(inert=True),
        "read_bash": Tool("wait"),
        "list_bash": Tool("wait"),
        "read_agent": Tool("wait"),
        "list_agents": Tool("wait"),
        "ask_user": Tool("ask"),
    },
    exempt=("ask_user", "report_intent", "task_complete", "exit_plan_mode"),
    home=".copilot",
    own_files=("{home}/session-state/*.md",),
    phrases=Phrases(run_in_background='with mode "async" and detach, and collect its output with read_bash'),
    abilities=frozenset(
        {"deny", "notice", "stop", "hold", "cancel", "retry", "followup", "task", "inspect", "command"}
    ),
    lacks=frozenset({"ask", "step", "windows", "exit_status"}),
)
