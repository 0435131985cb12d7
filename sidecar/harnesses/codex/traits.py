"""Codex's tools as its hooks name them, the words for them, and what the gateway can do there."""

from policies.events import Phrases
from policies.tools import Tool
from policies.traits import Traits

TRAITS = Traits(
    name="codex",
    # A hook joins a tool's namespace and name with nothing between.
    tools={
        "Bash": Tool("shell", command="command", ignore=("description",)),
        "apply_patch": Tool("write", path="paths", text="patch", many=True, moves="moves"),
        "view_image": Tool("read", "path"),
        "update_plan": Tool(inert=True),
        "clocksleep": Tool("wait"),
        "collaborationwait_agent": Tool("wait"),
        "collaborationlist_agents": Tool("wait"),
        "request_user_input": Tool("ask"),
        "request_user_input_async": Tool("ask"),
    },
    exempt=("collaborationsend_message", "request_user_input", "request_user_input_async", "update_plan"),
    home=".codex",
    own_files=("{home}/memories/*.md",),
    phrases=Phrases(run_in_background="with a short yield_time_ms, and collect its output with write_stdin"),
    abilities=frozenset(
        {"deny", "notice", "stop", "hold", "cancel", "retry", "followup", "task", "inspect", "command"}
    ),
    lacks=frozenset({"ask", "step"}),
)
