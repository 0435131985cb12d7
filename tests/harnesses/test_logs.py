"""`import --logs` and `replay` on the logs that each real harness leaves."""

import pytest

from tests.harnesses.checks import PRICES, guard, served, tokens
from tests.harnesses.model import Step
from tests.support.waiting import until

BUDGET = "[budget]\nmax_files = 2\n"
CACHED = {"cache_read": 500, "cache_write": 30}


def work(agent):
    """Three writes, a command that fails over and over, and where the mode has one, a subagent."""
    writes = [Step(calls=[agent.write(f"{n}.txt", "secret")], usage=CACHED | {"output": n + 1}) for n in range(3)]
    failing = [Step(calls=[agent.shell("echo secret; exit 3")]) for _ in range(3)]
    delegating = agent.delegate("SUB secret")
    subagent = [Step(calls=[agent.shell("true")], usage={"output": 7}), Step("sub done")]
    run = agent.run([*writes, *failing, *delegating, Step("done")], prompt="secret", SUB=subagent)
    assert run.returncode == 0, run.stderr
    return 2 if delegating else 1


def commands(rows):
    return [(row["session"], row["policy"], row["command"], row["tool"]) for row in rows]


@pytest.mark.each_mode
def test_an_import_alone_gives_the_served_tokens_through_a_resume_and_a_fork(agent):
    sidecar, count = agent.sidecar, work(agent)
    sidecar.configure(BUDGET)

    first = sidecar.cli("import", "--logs")

    assert f"Turns: {count} added." in first.stdout and "Left out" not in first.stderr
    root, *subagents = sidecar.turns()
    assert (root["harness"], root["reason"], root["project"]) == (agent.name, "completed", str(agent.workspace))
    assert [(turn["parent"], turn["toolCalls"]) for turn in subagents] == [(root["session"], 1)] * (count - 1)
    assert tokens(sidecar.turns()) == served(agent.model)
    replayed = sidecar.json("replay")
    assert [(row["policy"], row["command"]) for row in replayed] == [("budget", "deny"), ("retry", "deny")]

    forking = [flags] if (flags := agent.fork(root["session"])) else []
    for flags in (agent.resume(root["session"]), *forking):
        run = agent.run([Step("again", usage=CACHED)], *flags)
        assert run.returncode == 0, run.stderr

    assert f"Turns: {1 + len(forking)} added" in sidecar.cli("import", "--logs").stdout
    assert len({turn["session"] for turn in sidecar.turns()}) == count + len(forking)
    assert tokens(sidecar.turns()) == served(agent.model)
    assert f"Tokens: {served(agent.model).total():,}." in sidecar.cli("replay").stdout
    assert not any(b"secret" in file.read_bytes() for file in sidecar.home.rglob("*") if file.is_file())


@pytest.mark.each_mode
def test_an_import_doubles_no_live_record_and_replay_gives_the_live_denials(agent):
    sidecar = guard(agent, BUDGET)
    root, *_ = sidecar.turns(count := work(agent))
    flags = agent.fork(root["session"]) or agent.resume(root["session"])
    run = agent.run([Step("again", usage=CACHED)], *flags)
    assert run.returncode == 0, run.stderr
    live = sidecar.turns(count + 1)

    printed = sidecar.cli("import", "--logs").stdout

    assert f"Turns: 0 added, {count + 1} that the sidecar recorded itself" in printed
    assert sidecar.turns() == live and tokens(live) == served(agent.model)
    assert "Left out: 1 turn that had a call denied" in sidecar.cli("replay").stdout
    if agent.logs_denials:
        assert commands(sidecar.json("replay")) == commands(sidecar.decisions()) != []


def test_imported_history_stays_and_counts_against_no_cap_and_a_running_turn_gives_way_to_its_live_record(agent):
    sidecar = agent.sidecar
    settings = f"[spend]\nmax_usd_per_day = 5\n{PRICES}"
    sidecar.configure(settings)
    agent.run([Step("before the sidecar came", usage={"input": 10_000})])
    sidecar.cli("import", "--logs")
    (history,) = sidecar.turns()
    assert float(history["costUsd"]) == 10
    guard(agent, settings)
    meanwhile = []

    def import_now():
        sidecar.cli("import", "--logs")
        meanwhile.extend(sidecar.turns())

    steps = [Step(calls=[agent.shell("true")]), Step(calls=[agent.shell("pwd")]), Step("done", before=import_now)]
    agent.run(steps, *agent.resume(history["session"]))

    assert not agent.model.left()
    assert [turn["fromLog"] for turn in meanwhile] == [True, True]
    until(lambda: not sidecar.turns()[-1]["fromLog"], "the live record")
    sidecar.cli("import", "--logs")
    assert [turn["fromLog"] for turn in sidecar.turns()] == [True, False]
    assert tokens(sidecar.turns()) == served(agent.model)
