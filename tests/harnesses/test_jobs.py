"""`sidecar exec`, and a host that has joined a team."""

import json

import pytest

from tests.harnesses.checks import PRICES, guard, served, tokens
from tests.harnesses.model import Step
from tests.support.sidecar import PATIENT, Sidecar
from tests.support.waiting import until


def settings_files(agent):
    return {name: (agent.config_folder / name).exists() for name in agent.settings_files}


@pytest.mark.parametrize("installed", [False, True])
def test_exec_caps_one_run_and_charges_it_once(agent, installed, folder):
    sidecar = agent.sidecar
    guard(agent, PRICES) if installed else sidecar.configure(f"{PRICES}\n{PATIENT}")
    before = settings_files(agent)
    wrapper = [*sidecar.command, "exec", "--max-usd", "0.25", "--summary", folder / "summary.json", "--"]
    wrapper += [] if installed else ["timeout", "140"]

    run = agent.run(agent.writes(9), wrapper=wrapper)

    assert run.returncode == 90, run.stderr
    (turn,) = sidecar.turns(1)
    assert (turn["reason"], bool(turn["job"]), len(agent.model.requests) <= 4) == ("stopped", True, True)
    assert turn["modelCalls"] in (3, 4)
    assert float(json.loads((folder / "summary.json").read_text())["costUsd"]) == float(turn["costUsd"])
    assert settings_files(agent) == before


def test_a_job_whose_daemon_died_is_charged_in_full_in_its_own_summary(agent, folder):
    sidecar = agent.sidecar
    sidecar.configure(f"{PRICES}\n{PATIENT}")
    sidecar.start()
    steps = [*agent.writes(2), Step("done")]
    steps[1].before = sidecar.kill

    run = agent.run(steps, wrapper=[*sidecar.command, "exec", "--summary", folder / "summary.json", "--"])

    summary = json.loads((folder / "summary.json").read_text())
    assert (run.returncode, summary["ending"]) == (93, "completed"), run.stderr
    (turn,) = sidecar.turns(1)
    assert tokens([turn]) == served(agent.model)
    assert float(summary["costUsd"]) == float(turn["costUsd"])


def job_with_script(agent, script, *flags):
    """The words that run the harness's command line through a script, as a job."""
    agent.sidecar.configure(f"{PRICES}\n{PATIENT}")
    npx = agent.home / "bin" / "npx"  # like the real one, it runs a program that is not on PATH
    npx.write_text(f'#!/bin/sh\nshift 2; exec {agent.binary} "$@"\n')
    npx.chmod(0o700)
    agent.env["NAME"] = agent.binary.name
    return [*agent.sidecar.command, "exec", *flags, "--", "timeout", "140", "sh", "-c", script, "sh"]


def test_exec_caps_the_runs_that_a_script_starts_by_name_and_through_npx(agent):
    script = 'shift; "$NAME" "$@" && timeout 100 npx -y "@scope/$NAME@latest" "$@"; true'
    wrapper = job_with_script(agent, script, "--max-usd", "0.35")

    run = agent.run([Step("first done"), *agent.writes(9)], wrapper=wrapper)

    assert run.returncode == 90, run.stderr
    assert [turn["reason"] for turn in agent.sidecar.turns(2)] == ["completed", "stopped"]
    assert 4 <= len(agent.model.requests) <= 4 + agent.late_steps


def test_a_harness_that_a_script_starts_by_its_path_is_capped_or_ended(agent):
    steps = [Step(calls=[agent.shell("sleep 1")]), Step(calls=[agent.shell("sleep 2")]), *agent.writes(9)]

    run = agent.run(steps, wrapper=job_with_script(agent, '"$@"; true', "--max-usd", "0.15"))

    assert run.returncode == 90 or (run.returncode == 93 and "so it was ended" in run.stderr), run.stderr
    assert len(agent.model.requests) <= 2 + agent.late_steps


def test_a_job_whose_last_turn_failed_does_not_exit_with_0_although_its_script_does(agent, folder):
    wrapper = job_with_script(agent, 'shift; "$NAME" "$@"; true', "--summary", folder / "summary.json")

    run = agent.run([Step(status=401)] * 20, wrapper=wrapper)

    summary = json.loads((folder / "summary.json").read_text())
    assert (run.returncode, summary["commandStatus"], summary["outcome"]) == (1, 0, "failed"), run.stderr


def test_a_joined_host_runs_no_daemon_of_its_own_and_outlasts_the_teams_daemon(agent, folder):
    with Sidecar(folder / "team") as team:
        team.configure(f"[budget]\nmax_files = 1\n{PATIENT}")
        team.start()
        agent.install("--url", team.login().url, "--password-file", team.paths.password)
        host = agent.sidecar.start()
        steps = [Step(calls=[agent.write(f"{n}.txt")], usage={"input": 10**n}) for n in range(3)]
        steps[2].before = team.kill

        run = agent.run([*steps, Step("done")])

        assert agent.files() == ["0.txt", "2.txt"]
        assert "dsh-sidecar is not guarding" in run.stderr
        assert (host.logged("ready")[0]["role"], host.paths.store.exists()) == ("gateway", False)
        team.start()
        until(lambda: tokens(team.turns()) == served(agent.model), "the usage")
        assert host.stop() == 0
