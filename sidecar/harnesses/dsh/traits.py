"""dsh's tools, the words for them, and what its bridge can do."""

from msgspec.structs import replace

from policies.events import Phrases
from policies.tools import TOOLS, Tool
from policies.traits import Traits

TRAITS = Traits(
    name="dsh",
    tools=TOOLS
    | {
        # The `bash` of the profile `sdk-minimal` takes only a command, and is one shell for the whole session.
        "bash": replace(TOOLS["bash"], fresh_with="description"),
        "terminal_open": Tool(workdir="cwd", opens_terminal=True),
        "terminal_send": Tool("shell", command="text", background="run_in_background", terminal="sessionId"),
        "terminal_read": Tool("wait"),
        "wait_agent": Tool("wait"),
    },
    # `exempt` stays empty: dsh's tools are in the default of `[guards] exempt`, so that a person can take them out.
    phrases=Phrases(
        run_in_background="with run_in_background: true, and read its output with job_output",
        wait_between_polls="sleep between polls, as in `sleep 30 && ...`, or use job_output",
        command="/sidecar",
    ),
    abilities=frozenset({"deny", "notice", "stop", "followup", "step"}),
    lacks=frozenset({"windows", "terminal"}),
)
