"""Goals in the real dsh, at default settings."""

import itertools

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import bash, write
from tests.support.dsh import denied
from tests.support.waiting import until


def test_a_goal_that_gets_nowhere_is_stopped_and_work_that_moves_goes_on(sandbox, guard, dsh, model):
    guard.configure("[bridge]\ndeadline_ms = 30000")
    harness = dsh.sdk()

    def goal(name, rounds, steps):
        create = calls(("create_goal", {"objective": "Make it pass", "max_goal_rounds": rounds}))
        return harness.run(model.script(name, itertools.chain([create, Reply("Set.")], steps))).session_id

    def turns(session):
        return [turn for turn in guard.turns() if turn["session"] == session]

    stuck = goal("stuck", 190, itertools.cycle([calls(bash("echo FAILED; exit 1")), Reply("Still failing.")]))
    [stopped] = until(lambda: [turn for turn in turns(stuck) if turn["reason"] == "stopped"], "the stop", timeout=120)
    assert (stopped["turn"] - 1, stopped["stoppedBy"]) == (10, "progress")

    (dsh.workspace / "pages").write_text("0")
    turn_page = bash("./turn")
    (dsh.workspace / "turn").write_text("#!/bin/sh\nn=$(cat pages)\necho $((n + 1)) > pages\necho ok\n")
    (dsh.workspace / "turn").chmod(0o755)
    paged = harness.run(model.script("pages", [calls(turn_page), calls(bash("cat pages"))] * 12))
    assert denied(paged) == [False] * 24

    changing = goal("moving", 200, (step for n in range(200) for step in (calls(write(f"f{n}")), Reply("More to do."))))
    until(lambda: len(turns(changing)) == 201, "200 rounds", timeout=150)
    assert {(turn["reason"], turn["blocked"]) for turn in turns(changing)} == {("completed", 0)}
    assert len(turns(stuck)) == 11
    assert [d["text"] for d in guard.decisions() if d["command"] == "deny"] == []
