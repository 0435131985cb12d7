"""`sidecar exec`, and a host that has joined a team."""

import json

import pytest

from tests.harnesses.checks import PATIENT, PRICES, guard, served, tokens
from tests.harnesses.model import Step
from tests.support.sidecar import Sidecar
from tests.support.waiting import until


def settings_files(agent):
    return {name: (agent.config_folder / name).exists() for name in agent.settings_files}


@pytest.mark.parametrize("installed", [False, True])
def test_exec_caps_one_run_and_charges_it_once(agent, installed, folder):
    sidecar = agent.sidecar
    guard(agent, PRICES) if installed else sidecar.configure(f"{PRICES}\n{PATIENT}")
    before = settings_files(agent)
    wrapper = [*sidecar.command, "exec", "--max-usd", "0.25", "--summary", folder / "summary.json", "--"]

    run = agent.run(agent.writes(9), wrapper=wrapper)

    assert run.returncode == 90, run.stderr
    (turn,) = sidecar.turns(1)
    assert (turn["reason"], bool(turn["job"]), len(agent.model.requests) <= 4) == ("stopped", True, True)
    assert turn["modelCalls"] in (3, 4)
    assert float(json.loads((folder / "summary.json").read_text())["costUsd"]) == float(turn["costUsd"])
    assert settings_files(agent) == before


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
        until(lambda: tokens(team.turns()) == served(agent.model), "the usage", timeout=60)
        assert host.stop() == 0
