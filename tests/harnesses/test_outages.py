"""The daemon and its gateway, killed or frozen in mid-turn."""

import signal

from tests.harnesses.checks import guard, served, tokens
from tests.harnesses.model import Step
from tests.support.waiting import until


def unsent(sidecar):
    """The files in which events wait for the daemon."""
    return [*sidecar.home.glob("gateway/*/missed/*"), *sidecar.dsh_home.glob("sidecar/spool/*")]


def charged(sidecar, agent):
    """The turn, once all that the model served is in the ledger and nothing is left to send."""
    until(lambda: tokens(sidecar.turns()) == served(agent.model), "the usage")
    until(lambda: not unsent(sidecar), "the missed events")
    (turn,) = until(lambda: [turn for turn in sidecar.turns() if turn["reason"] == "completed"], "the turn's end")
    assert tokens(sidecar.turns()) == served(agent.model)
    return turn


def test_with_the_daemon_killed_calls_run_the_person_is_told_and_usage_is_charged_later(agent):
    sidecar = guard(agent)
    steps = [Step(calls=[agent.write(f"{n}.txt", "secret-content")], usage={"input": 10**n}) for n in range(4)]
    steps[2].before = sidecar.kill

    run = agent.run([*steps, Step("done")])

    assert (run.returncode, len(agent.files())) == (0, 4)
    assert run.stderr.count("dsh-sidecar is not guarding") == 1
    left = unsent(sidecar)
    assert left and not any(b"secret" in file.read_bytes() for file in left)
    turn = charged(sidecar.start(), agent)
    assert (turn["toolCalls"], turn["unchecked"], turn["gap"]) == (4, 2, True)


def test_with_no_daemon_from_the_start_a_run_succeeds_and_says_so_once(agent):
    agent.install()

    run = agent.run([*agent.writes(2), Step("done")])

    assert (run.returncode, run.stdout.strip(), len(agent.files())) == (0, "done", 2)
    assert run.stderr.count("dsh-sidecar is not guarding") == 1
    assert charged(agent.sidecar.start(), agent)["unchecked"] == 2


def test_with_the_daemon_frozen_a_projects_on_failure_denies_and_usage_is_charged_once(agent):
    override = f'[[override]]\nproject = "{agent.workspace}"\n[override.bridge]\non_failure = "deny"'
    sidecar = guard(agent, override, bridge="[bridge]\ndeadline_ms = 3000")
    steps = [Step(calls=[agent.write(f"{n}.txt")], usage={"input": 10**n}) for n in range(2)]
    steps[1].before = lambda: sidecar.process.send_signal(signal.SIGSTOP)

    run = agent.run([*steps, Step("done")])
    sidecar.process.send_signal(signal.SIGCONT)

    assert (run.returncode, agent.files()) == (0, ["0.txt"])
    assert "did not answer within 3000 ms. Tool calls are denied" in run.stderr
    assert charged(sidecar, agent)["denials"] == {"on_failure": 1}
