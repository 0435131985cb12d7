"""Goals in the real dsh, at default settings."""

import itertools

import pytest

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import bash, write
from tests.support.dsh import denied
from tests.support.waiting import until


def goal(model, rounds, steps):
    create = calls(("create_goal", {"objective": "Make it pass", "max_goal_rounds": rounds}))
    return model.script("goal", itertools.chain([create, Reply("Set.")], steps))


def until_turns(guard, model, count):
    """Each round has a deadline of its own. Two requests make one, and counting them loads no machine."""
    for turn in range(1, count + 1):
        until(lambda turn=turn: len(model.requests) >= 2 * turn, f"turn {turn}")


def test_a_goal_that_gets_nowhere_is_stopped_and_paging_goes_on(sandbox, guard, dsh, model):
    session = dsh.sdk().start_session()
    session.run(goal(model, 190, itertools.cycle([calls(bash("echo FAILED; exit 1")), Reply("Still failing.")])))
    until_turns(guard, model, 10)
    stopped = guard.turns(11)[-1]
    assert (stopped["reason"], stopped["stoppedBy"]) == ("stopped", "progress")

    (dsh.workspace / "pages").write_text("0")
    (dsh.workspace / "turn").write_text("#!/bin/sh\nn=$(cat pages)\necho $((n + 1)) > pages\necho ok\n")
    (dsh.workspace / "turn").chmod(0o755)
    paged = session.run(model.script("pages", [calls(bash("./turn")), calls(bash("cat pages"))] * 12))
    assert denied(paged) == [False] * 24
    assert len(guard.turns(12)) == 12


@pytest.mark.timeout(600)
def test_a_healthy_goal_runs_200_rounds(guard, dsh, model):
    dsh.sdk().run(
        goal(model, 200, (step for n in range(200) for step in (calls(write(f"f{n}")), Reply("More to do."))))
    )
    until_turns(guard, model, 201)

    assert {(turn["reason"], turn["blocked"]) for turn in guard.turns(201)} == {("completed", 0)}
    assert len(list(dsh.workspace.iterdir())) == 200
