"""Gemini CLI's tools, the words for them, and what the gateway can do there."""

from policies.events import Phrases
from policies.tools import Tool
from policies.traits import Traits

TRAITS = Traits(
    name="gemini",
    tools={
        "run_shell_command": Tool(
            "shell", command="command", workdir="dir_path", background="is_background", ignore=("description",)
        ),
        "write_file": Tool("write", "file_path", "content"),
        "replace": Tool("write", "file_path", "new_string", ignore=("instruction",)),
        "read_file": Tool("read", "file_path"),
        "write_todos": Tool(inert=True),
        "update_topic": Tool(inert=True),
        "list_background_processes": Tool("wait"),
        "read_background_output": Tool("wait"),
        "ask_user": Tool("ask"),
    },
    exempt=("ask_user", "write_todos", "update_topic", "exit_plan_mode"),
    home=".gemini",
    own_files=("{home}/tmp/*.md",),
    phrases=Phrases(run_in_background="with is_background, and collect its output with read_background_output"),
    abilities=frozenset(
        {"deny", "notice", "stop", "step", "hold", "cancel", "retry", "followup", "task", "inspect", "command"}
    ),
    lacks=frozenset({"ask", "windows", "exit_status"}),
)
