"""`sidecar exec --check` sends an agent back to work until the check passes."""

import json

import msgspec
import pytest

from sidecar.engine.state import JobState
from sidecar.protocol.checks import JobEnding
from sidecar.store.keys import ENGINE
from tests.harnesses.checks import PRICES, guard
from tests.harnesses.driver import finish
from tests.harnesses.model import Step
from tests.support.sidecar import PATIENT
from tests.support.waiting import has_ended, until

SECRET = "only-the-model-may-read-this"
COUNTED = "echo >> ../runs"


def job(agent, steps, check, *flags, toml="", installed=False, **subagents):
    """Returns the run and its summary."""
    guard(agent, f"{PRICES}\n{toml}") if installed else agent.sidecar.configure(f"{PRICES}\n{toml}\n{PATIENT}")
    summary = agent.home / "summary.json"
    wrapper = [*agent.sidecar.command, "exec", "--check", f"{COUNTED}; {check}", *flags, "--summary", summary, "--"]
    run = agent.run(steps, wrapper=wrapper, **subagents)
    return run, json.loads(summary.read_text())


def runs(agent):
    return len((agent.home / "runs").read_text())


def test_a_check_passes_in_the_second_round_and_only_the_model_gets_its_output(agent):
    (agent.home / "output").write_text("far-too-early\n" + "noise\n" * 50_000 + f"\x1b[31m{SECRET}\x1b[0m\n")
    steps = [*agent.delegate("helper look"), Step("done"), Step(calls=[agent.write("fix.txt")]), Step("now done")]

    run, summary = job(agent, steps, "cat ../output >&2; test -f fix.txt", installed=True, helper=[Step("looked")])

    assert (run.returncode, summary["outcome"], summary["check"], runs(agent)) == (0, "ok", "passed", 2), run.stderr
    assert "now done" in run.stdout and "check passed in round 2" in run.stderr
    heard = agent.model.heard()
    assert "failed with exit status 1 (round 1 of 5)" in heard and f"noise\\n{SECRET}" in heard
    assert "far-too-early" not in heard
    live = agent.sidecar.turns()
    agent.sidecar.cli("import", "--logs")
    assert agent.sidecar.turns() == live and {turn["prompt"] for turn in live} == {1}
    (row,) = agent.sidecar.sql("SELECT value FROM state WHERE key LIKE '%job/%'")
    stored = msgspec.convert(msgspec.msgpack.decode(row["value"])[ENGINE], JobState)
    assert stored.ending == JobEnding("ok", 0, "passed", 2)
    data = agent.sidecar.paths.data
    assert not [file for file in data.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]


def test_a_check_that_never_passes_leaves_the_job_unfinished(agent):
    run, summary = job(agent, [Step(f"done {n}") for n in range(20)], "exit 3", "--max-rounds", "11")

    assert (run.returncode, summary["outcome"], summary["rounds"]) == (94, "unfinished", 11), run.stderr
    assert (runs(agent), len(agent.model.requests), summary["turns"]) == (11, 11, 1)
    assert "the work is unfinished, since the check failed with exit status 3" in run.stderr


def test_a_check_that_hangs_is_ended_with_all_that_it_started(agent):
    check = "echo waiting for ever; timeout 600 sleep 600 & echo $! >> ../pids; wait"

    run, _ = job(agent, [Step("done")] * 3, check, "--max-rounds", "2", "--check-timeout", "2s")

    assert (run.returncode, len(agent.model.requests)) == (94, 2), run.stderr
    assert "did not finish within 2.0s" in agent.model.heard()
    assert [has_ended(int(pid)) for pid in (agent.home / "pids").read_text().split()] == [True, True]


def test_a_cap_that_is_reached_between_rounds_ends_the_job(agent):
    run, summary = job(agent, [Step("done")] * 9, "false", "--max-usd", "0.15")

    assert (run.returncode, summary["outcome"], summary["check"]) == (90, "cap", "failed"), run.stderr
    assert 2 <= len(agent.model.requests) <= 2 + agent.late_steps and runs(agent) in (2, len(agent.model.requests))


def test_an_agent_that_only_talks_and_echoes_is_stopped_before_its_rounds_are_over(agent):
    steps = [step for n in range(9) for step in (Step(f"done {n}"), Step(calls=[agent.shell(f"echo working on {n}")]))]

    run, summary = job(agent, steps, "false", "--max-rounds", "9", toml="[stop]\nafter_idle_steps = 4")

    assert (run.returncode, summary["stops"]) == (91, {"progress": 1}), run.stderr
    assert len(agent.model.requests) <= 5 + agent.late_steps


def test_a_person_s_stop_ends_a_check_that_is_running(agent):
    sidecar = guard(agent)
    process = agent.start([Step("done")], wrapper=[*sidecar.command, "exec", "--check", f"{COUNTED}; sleep 600", "--"])
    until((agent.home / "runs").exists, "the check")

    sidecar.cli("stop", "--all")

    run = finish(process)
    assert (run.returncode, len(agent.model.requests)) == (91, 1), run.stderr


def test_what_a_script_does_after_its_agent_is_checked_too(claude):
    claude.sidecar.configure(PATIENT)
    script = ["sh", "-c", '"$@" && touch broken', "sh"]
    wrapper = [*claude.sidecar.command, "exec", "--check", "test ! -e broken", "--", *script]

    run = claude.run([Step("done")], wrapper=wrapper)

    assert (run.returncode, len(claude.model.requests)) == (94, 1), run.stderr


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--check", " "], "it would always pass"),
        (["--check", "a", "--check", "b"], "give --check once"),
        (["--max-rounds", "2"], "need a check"),
        (["--check", "a", "--max-rounds", "0"], "not a whole number above 0"),
    ],
)
def test_a_check_that_cannot_mean_anything_is_refused_before_the_job_starts(sidecar, folder, flags, complaint):
    run = sidecar.cli("exec", *flags, "--", "touch", folder / "started", check=False)

    assert run.returncode and complaint in run.stderr and not (folder / "started").exists()
