"""Caps, holds and a person's stop, with the real programs."""

from tests.harnesses.checks import PRICES, guard, served, tokens
from tests.harnesses.model import Step
from tests.harnesses.programs import finish
from tests.support.waiting import until


def writes(agent, count):
    return [Step(calls=[agent.write(f"{n}.txt")]) for n in range(count)]


def test_a_cap_ends_the_run_and_refuses_the_next(agent):
    sidecar = guard(agent, f"[spend]\nmax_usd_per_day = 0.25\n{PRICES}")

    run = agent.run(writes(agent, 9))

    assert "Stopped by dsh-sidecar: spend cap reached" in run.stdout + run.stderr
    (turn,) = sidecar.turns(1)
    assert (turn["reason"], turn["stoppedBy"]) == ("stopped", "spend")
    # Codex's call can be asked about before the usage of the step that made it is on disk.
    assert len(agent.model.requests) in ({3} if agent.name == "claude-code" else {3, 4})
    asked = len(agent.model.requests)

    again = agent.run(writes(agent, 9))

    assert "spend cap reached" in again.stdout + again.stderr
    assert (len(agent.model.requests), sidecar.turns(2)[1]["reason"]) == (asked, "stopped")


def test_a_hold_lasts_until_a_grant_and_a_stop_ends_a_running_command(agent):
    sidecar = guard(agent, f'[spend]\nmax_usd_per_prompt = 0.15\nat_cap = "wait"\n{PRICES}')
    process = agent.start([*writes(agent, 4), Step(calls=[agent.shell("touch begun; sleep 9")]), *writes(agent, 9)])

    until(lambda: any(d["command"] == "hold" and d["status"] == "applied" for d in sidecar.decisions()), timeout=90)
    session = sidecar.decisions()[0]["session"]
    assert len(agent.model.requests) <= 3
    assert agent.name in sidecar.cli("status").stdout
    sidecar.cli("allow", session, "--usd", "5")
    until((agent.workspace / "begun").exists, process=process)
    sidecar.ask("stop", session=session)
    run = finish(process)

    assert "Held by dsh-sidecar" in run.stderr
    (turn,) = sidecar.turns(1)
    assert (turn["reason"], turn["stoppedBy"], len(agent.files())) == ("stopped", "person", 4)
    assert tokens([turn]) == served(agent.model)
