"""`import --logs` and `replay` on the logs that the real Claude Code and Codex leave."""

import pytest

from tests.harnesses.checks import PRICES, guard, served, tokens
from tests.harnesses.model import Step
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

BUDGET = "[budget]\nmax_files = 2\n"
CACHED = {"cache_read": 500, "cache_write": 30}
each_mode = pytest.mark.parametrize("agent", ["claude", "codex", "codex-direct"], indirect=True)


def work(agent):
    """Three writes, a command that fails over and over, and where the mode has one, a subagent."""
    writes = [Step(calls=[agent.write(f"{n}.txt", "secret")], usage=CACHED | {"output": n + 1}) for n in range(3)]
    failing = [Step(calls=[agent.shell("echo secret; exit 3")]) for _ in range(3)]
    delegating = [] if agent.direct else agent.delegate("SUB secret")
    subagent = [Step(calls=[agent.shell("true")], usage={"output": 7}), Step("sub done")]
    run = agent.run([*writes, *failing, *delegating, Step("done")], prompt="secret", SUB=subagent)
    assert run.returncode == 0, run.stderr
    return 2 if delegating else 1


def fork(agent, session):
    return ("fork", session) if agent.name == "codex" else (*agent.resume(session), "--fork-session")


def commands(rows):
    return [(row["session"], row["policy"], row["command"], row["tool"]) for row in rows]


@each_mode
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

    for flags in (agent.resume(root["session"]), fork(agent, root["session"])):
        run = agent.run([Step("again", usage=CACHED)], *flags)
        assert run.returncode == 0, run.stderr

    assert "Turns: 2 added" in sidecar.cli("import", "--logs").stdout
    assert len({turn["session"] for turn in sidecar.turns()}) == count + 1
    assert tokens(sidecar.turns()) == served(agent.model)
    assert f"Tokens: {served(agent.model).total():,}." in sidecar.cli("replay").stdout
    assert not any(b"secret" in file.read_bytes() for file in sidecar.home.rglob("*") if file.is_file())


@each_mode
def test_an_import_doubles_no_live_record_and_replay_gives_the_live_denials(agent):
    sidecar = guard(agent, BUDGET)
    root, *_ = sidecar.turns(count := work(agent))
    run = agent.run([Step("again", usage=CACHED)], *fork(agent, root["session"]))
    assert run.returncode == 0, run.stderr
    live = sidecar.turns(count + 1)

    printed = sidecar.cli("import", "--logs").stdout

    assert f"Turns: 0 added, {count + 1} that the sidecar recorded itself" in printed
    assert sidecar.turns() == live and tokens(live) == served(agent.model)
    assert "Left out: 1 turn that had a call denied" in sidecar.cli("replay").stdout
    if agent.name != "codex" or agent.direct:  # in code mode, a log does not say which call was denied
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


def test_claude_code_s_errors_cuts_and_background_work_count_once_live_and_from_its_logs(claude, folder):
    sidecar = guard(claude, "[resume]\nfirst_wait_ms = 50")
    spawn = ("Agent", {"description": "work", "prompt": "SUB work", "run_in_background": True})
    cuts = [Step(f"part {n}", cut=True) for n in range(4)]
    after_the_turns = Step("sub done", before=lambda: sidecar.turns(2))
    claude.run([Step(status=529), Step(calls=[spawn]), *cuts, Step("waiting"), Step("done")], SUB=[after_the_turns])
    live = sidecar.turns(4)

    sidecar.cli("import", "--logs")
    assert sidecar.turns() == live

    with Sidecar(folder / "newcomer") as newcomer:
        newcomer.cli("import", "--logs", env={"CLAUDE_CONFIG_DIR": claude.env["CLAUDE_CONFIG_DIR"]})
        assert tokens(newcomer.turns()) == served(claude.model)
        assert [turn["reason"] for turn in newcomer.turns()] == [turn["reason"] for turn in live]
