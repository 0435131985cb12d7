"""dsh's tools, the words for them, and what its bridge can do."""

from policies.phrases import Phrases
from policies.tools import TOOLS
from policies.traits import Traits

TRAITS = Traits(
    name="dsh",
    tools=TOOLS,
    # `exempt` stays empty: dsh's tools are in the default of `[guards] exempt`, so that a person can take them out.
    phrases=Phrases(
        run_in_background="with run_in_background: true, and read its output with job_output",
        wait_between_polls="sleep between polls, as in `sleep 30 && ...`, or use job_output",
    ),
    abilities=frozenset({"deny", "notice", "stop", "followup", "step"}),
)
