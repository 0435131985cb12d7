"""A provider's faults, which are judged by their body as well as their status."""

import pytest

from tests.harnesses.checks import guard
from tests.harnesses.model import Step

OVERLOADED = {"type": "overloaded_error", "message": "Overloaded"}
NO_MONEY = {"type": "insufficient_quota", "message": "Your credit balance is too low"}


@pytest.mark.needs("retry")
def test_an_overload_is_waited_out_inside_a_stream_or_under_a_wrong_status_and_an_empty_balance_is_not(agent):
    sidecar = guard(agent, "[resume]\nfirst_wait_ms = 50")
    agent.fail_fast()  # or its own second try would hide the fault
    wrapper = agent.job() if agent.retries_need_a_job else ()
    faults = [Step("Half a rep", error=OVERLOADED), *[Step(status=400, error=OVERLOADED)] * (1 + agent.own_retries)]

    run = agent.run([*agent.writes(int(agent.retries_need_a_reply)), *faults, Step("All done.")], wrapper=wrapper)

    said = run.stdout.strip().removeprefix("Half a rep")  # a harness may print a reply as it comes
    assert (run.returncode, said) == (0, "All done."), run.stderr
    (turn,) = sidecar.turns(1)
    assert (turn["reason"], turn["resumes"] > 0) == ("completed", True)

    assert agent.run([Step(status=429, error=NO_MONEY)] * 6, wrapper=wrapper).returncode == 1
    failed = sidecar.turns(2)[1]
    assert (failed["failure"], failed["resumes"]) == ("QUOTA", 0)
