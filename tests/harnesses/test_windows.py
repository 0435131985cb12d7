"""A subscription's usage windows and limits, in each harness that is told of them."""

import signal
import time

import pytest

from tests.harnesses.checks import guard, held_session
from tests.harnesses.driver import finish
from tests.harnesses.model import Step
from tests.support.waiting import until

pytestmark = pytest.mark.needs("windows")

QUOTA = "[quota]\nmax_five_hour_percent = 80\n"
RESUME = "[resume]\nfirst_wait_ms = 50\n"
DAY_S = 86_400


def after(seconds):
    return int(time.time()) + seconds


def writes_with(agent, *readings):
    return [Step(calls=[agent.write(f"{n}.txt")], headers=headers) for n, headers in enumerate(readings)]


def states(sidecar):
    return [prompt["state"] for prompt in sidecar.ask("sessions")["prompts"]]


def test_a_job_is_held_at_80_percent_sends_nothing_until_the_reset_and_gets_its_share_of_the_week(agent):
    sidecar = guard(agent, QUOTA)
    agent.subscribe()
    week_ends, full, resets, late = after(3 * DAY_S), {}, [], agent.late_steps
    steps = writes_with(agent, agent.windows((70, after(3600)), (40, week_ends)), *[full] * (1 + late))

    def fill():
        resets.append(after(14))
        full.update(agent.windows((80, resets[0]), (43, week_ends)))

    steps[1].before, asked_at = fill, []
    done = Step("done", headers=agent.windows((1, after(5 * 3600)), (44, week_ends)))
    done.before = lambda: asked_at.append(time.time())
    process = agent.start([*steps, done], wrapper=agent.job())
    held_session(sidecar)
    sidecar.kill()
    sidecar.start()
    run = finish(process)

    assert (run.returncode, run.stdout.strip()) == (0, "done"), run.stderr
    assert (len(agent.model.requests), asked_at[0] >= resets[0]) == (3 + late, True)
    assert [(turn["reason"], turn["weekPercent"]) for turn in sidecar.turns(1)] == [("completed", 4)]
    lines = [line for line in sidecar.json("status") if line["type"] == "window"]
    assert [(line["harness"], line["window"], line["usedPercent"]) for line in lines] == [
        (agent.name, "five_hour", 1),
        (agent.name, "week", 44),
    ]
    assert lines[1]["resetsAt"] == time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(week_ends))
    [project] = [line for line in sidecar.json("report") if line["type"] == "project"]
    assert project["weekPercent"] == 4


def test_stale_missing_and_malformed_readings_hold_nothing_and_a_true_one_stops_the_next_run(agent):
    sidecar = guard(agent, f'{QUOTA}at_cap = "stop"')
    agent.subscribe()
    wrong = [(95, after(-60)), ("many", after(600)), (95, "soon"), (9500, after(600)), (95, after(600) * 1000)]
    steps = writes_with(agent, *map(agent.windows, wrong), {}, {})

    run = agent.run([*steps, Step("done", headers=agent.windows((85, after(3600))))])
    assert (run.returncode, len(agent.files())) == (0, 7), run.stderr
    sidecar.turns(1)
    stopped = agent.run([Step("never")], wrapper=agent.job())

    assert (stopped.returncode, agent.model.left()) == (90, 1), stopped.stderr
    assert "85% of the five-hour window" in stopped.stdout + stopped.stderr


def test_a_job_waits_out_a_usage_limit_alerts_paid_overage_and_fails_at_a_limit_that_is_too_far_off(agent):
    sidecar = guard(agent, RESUME)
    agent.subscribe()
    limit, done, times = agent.usage_limit(0), Step("done", headers=agent.overage(after(3600))), []

    def reach_limit():
        times.append(after(3))
        limit.headers, limit.error = agent.usage_limit(times[0]).headers, agent.usage_limit(times[0]).error

    limit.before, done.before = reach_limit, lambda: times.append(time.time())
    run = agent.run([*agent.writes(1), limit, done], wrapper=agent.job())

    assert (run.returncode, run.stdout.strip(), times[1] >= times[0]) == (0, "done", True), run.stderr
    assert [(turn["reason"], turn["resumes"], turn["prompt"]) for turn in sidecar.turns(1)] == [("completed", 1, 1)]
    assert sum(each["text"].startswith("Paid overage") for each in sidecar.decisions()) == 1

    failed = agent.run([agent.usage_limit(after(10_800)), Step("never")], wrapper=agent.job())
    assert (failed.returncode, agent.model.left(), "asks to wait" in failed.stderr) == (1, 1, True), failed.stderr


@pytest.mark.needs("terminal")
def test_the_terminal_waits_out_a_limit_across_a_restart_and_goes_on_from_a_hold_when_allowed(agent):
    sidecar = guard(agent, RESUME + QUOTA)
    agent.subscribe()
    terminal = agent.terminal()
    agent.model.script([agent.usage_limit(reset := after(20)), Step("went on by itself")])
    terminal.type("first prompt")
    until(lambda: states(sidecar) == ["resuming"], "the wait")
    sidecar.stop(signal.SIGTERM)
    sidecar.start()
    assert not sidecar.turns()
    until(lambda: states(sidecar) == ["resuming"], "the wait, in the new daemon")

    terminal.wait_for("went on by itself")
    assert time.time() >= reset
    until(lambda: [(turn["reason"], turn["resumes"]) for turn in sidecar.turns()] == [("completed", 1)], "its record")

    full = agent.windows((80, after(3600)))
    agent.model.script([*writes_with(agent, *[full] * (1 + agent.late_steps)), Step("was allowed", headers=full)])
    terminal.type("second prompt")
    terminal.wait_for("The work goes on at the reset")
    assert agent.model.left() == 1
    assert "quota is lifted" in sidecar.cli("allow", held_session(sidecar)).stdout

    terminal.wait_for("was allowed")
    assert [(turn["reason"], turn["prompt"]) for turn in sidecar.turns(2)] == [("completed", 1), ("completed", 2)]
