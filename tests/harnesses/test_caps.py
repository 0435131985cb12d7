"""Caps, holds and a person's stop, with the real programs."""

import psutil
import pytest

from tests.harnesses.checks import PRICES, guard, overhearing, served, tokens
from tests.harnesses.model import Step
from tests.harnesses.programs import finish
from tests.support.waiting import has_ended, until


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


def held_session(sidecar):
    holds = "SELECT session FROM decisions WHERE command = 'hold' AND status = 'applied'"
    return until(lambda: sidecar.sql(holds), "a hold", timeout=90)[0]["session"]


@pytest.mark.parametrize("agent", ["claude", "codex-direct"], indirect=True)
def test_a_hold_lasts_until_a_grant_and_a_stop_ends_a_running_command(agent):
    sidecar = guard(agent, f'[spend]\nmax_usd_per_prompt = 0.15\nat_cap = "wait"\n{PRICES}')
    process = agent.start([*writes(agent, 4), Step(calls=[agent.shell("touch begun; sleep 600")]), *writes(agent, 9)])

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
    assert tokens([turn]) == served(agent.model)


def test_a_call_that_codex_holds_for_long_is_not_taken_for_many(codex):
    codex.direct = True
    sidecar = guard(codex, f'[spend]\nmax_usd_per_prompt = 0.15\nat_cap = "wait"\n{PRICES}')
    process = codex.start([*writes(codex, 3), Step("done")])
    session = held_session(sidecar)

    with overhearing(sidecar) as frames:
        until(lambda: sum(b'"hold"' in frame for frame in frames) >= 2, "two more questions")
    sidecar.cli("allow", session, "--usd", "5")

    assert (finish(process).stdout.strip(), len(codex.files())) == ("done", 3)
    assert not any(b'"tool_call"' in frame for frame in frames)


IMPATIENT = '// @exec: {"yield_time_ms": 3000}\n'


@pytest.mark.parametrize("calls_a_tool", [True, False])
def test_codex_is_stopped_when_its_steps_get_past_a_hold(codex, calls_a_tool):
    sidecar = guard(codex, f'[spend]\nmax_usd_per_prompt = 0.15\nat_cap = "wait"\n{PRICES}')
    idle = "await new Promise((resolve) => setTimeout(resolve, 600_000))"
    scripts = [codex.write(f"{n}.txt")[1] if calls_a_tool else idle for n in range(9)]

    run = codex.run([Step(calls=[("exec", IMPATIENT + script)]) for script in scripts])

    assert "Stopped by dsh-sidecar: spend cap reached" in run.stderr
    (turn,) = sidecar.turns(1)
    assert (turn["reason"], turn["stoppedBy"]) == ("stopped", "spend")
    assert len(codex.model.requests) <= 5


def test_a_held_hook_does_not_outlive_codex_and_the_daemon(codex):
    codex.direct = True
    sidecar = guard(codex, f'[spend]\nmax_usd_per_prompt = 0.15\nat_cap = "wait"\n{PRICES}')
    process = codex.start(writes(codex, 9))
    held_session(sidecar)
    children = psutil.Process(process.pid).children(recursive=True)
    [hook] = [child for child in children if "sidecar_hook" in " ".join(child.cmdline())]

    process.kill()
    process.wait()
    sidecar.kill()

    until(lambda: has_ended(hook.pid), "the hook's end")
