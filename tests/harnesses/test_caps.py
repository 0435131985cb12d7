"""Caps, holds and a person's stop, with the real programs."""

import pytest

from tests.harnesses.checks import PRICES, guard, held_session, served, tokens
from tests.harnesses.driver import finish
from tests.harnesses.model import Step
from tests.support.waiting import until


def test_a_cap_ends_the_run_and_refuses_the_next(agent):
    sidecar = guard(agent, f"[spend]\nmax_usd_per_day = 0.25\n{PRICES}")

    run = agent.run(agent.writes(9))

    assert "Stopped by dsh-sidecar: spend cap reached" in run.stdout + run.stderr
    (turn,) = sidecar.turns(1)
    assert (turn["reason"], turn["stoppedBy"]) == ("stopped", "spend")
    assert 3 <= len(agent.model.requests) <= 3 + agent.late_steps
    asked = len(agent.model.requests)

    again = agent.run(agent.writes(9))

    assert (again.stdout + again.stderr).count("spend cap reached") == 1
    assert (run.returncode, again.returncode) == (1, 1) or "exit_status" in agent.traits.lacks
    assert (len(agent.model.requests), sidecar.turns(2)[1]["reason"]) == (asked, "stopped")
    assert float(sidecar.turns(2)[1]["costUsd"]) < 0.2  # at most a title


@pytest.mark.needs("hold", "cancel")
def test_a_hold_lasts_until_a_grant_and_a_stop_ends_a_running_command(agent):
    agent.mode = agent.mode_for_holds
    sidecar = guard(agent, f'[spend]\nmax_usd_per_prompt = 0.15\nat_cap = "wait"\n{PRICES}')
    process = agent.start([*agent.writes(4), Step(calls=[agent.shell("touch begun; sleep 600")]), *agent.writes(9)])

    session = held_session(sidecar)
    assert len(agent.model.requests) <= 3
    assert agent.name in sidecar.cli("status").stdout
    sidecar.cli("allow", session, "--usd", "5")
    until((agent.workspace / "begun").exists, process=process)
    sidecar.ask("stop", session=session)
    run = finish(process)

    assert "Held by dsh-sidecar" in run.stderr
    (turn,) = sidecar.turns(1)
    assert (turn["reason"], turn["stoppedBy"], len(agent.files())) == ("stopped", "person", 4)
    if "interrupted_usage" in agent.traits.lacks:
        assert turn["estimated"] and tokens([turn]).total() == pytest.approx(served(agent.model).total(), rel=0.1)
    else:
        assert tokens([turn]) == served(agent.model)
