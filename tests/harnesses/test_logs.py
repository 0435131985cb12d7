"""`import --logs` and `replay` on the logs that each real harness leaves."""

import json
import subprocess
import time

import pytest

from sidecar.days import now_ms
from tests.harnesses.checks import PRICES, guard, served, tokens
from tests.harnesses.model import Step
from tests.replay.claude_logs import ClaudeLog
from tests.replay.codex_logs import CodexLog
from tests.support.receiver import Receiver
from tests.support.sidecar import PATIENT
from tests.support.waiting import until

BUDGET = "[budget]\nmax_files = 2\n"
OFTEN = "[harness_logs]\ninterval_ms = 500"
CACHED = {"cache_read": 500, "cache_write": 30}


def skip_titles(agent):
    """Turns off dsh's request for a title, whose tokens an import can only estimate."""
    if agent.name == "dsh":
        agent.patches = [agent.home / "no-titles.yml"]
        agent.patches[0].write_text('[{"id": "session-title-llm", "disabled": true}]')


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
    skip_titles(agent)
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
    sidecar = guard(agent, f"{BUDGET}[harness_logs]\nenabled = false")  # or the daemon may read a log first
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


def test_imported_history_counts_towards_the_cap_and_a_running_turn_gives_way_to_its_live_record(agent):
    sidecar = agent.sidecar
    skip_titles(agent)
    settings = f"[spend]\nmax_usd_per_day = 10.55\n{PRICES}"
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

    agent.run([Step(calls=[agent.shell(f"echo {n}")]) for n in range(9)])

    assert 3 <= sidecar.turns(3)[-1]["modelCalls"] <= 3 + agent.late_steps
    assert sidecar.turns()[-1]["stoppedBy"] == "spend"


def test_the_daemon_reads_the_logs_of_an_installed_harness_only_and_tells_of_no_guarded_session(agent):
    sidecar = agent.sidecar
    sidecar.configure(f"{OFTEN}\n{PATIENT}")
    skip_titles(agent)
    other = ClaudeLog(at=now_ms()) if agent.name != "claude-code" else CodexLog(at=now_ms())
    other.prompt().reply().save(agent.home / (".claude" if agent.name != "claude-code" else ".codex"))
    agent.run([Step("before the sidecar came")])
    agent.install()
    sidecar.start()
    assert [turn["fromLog"] for turn in sidecar.turns(1)] == [True]

    agent.run([Step(calls=[("NoSuchTool", {"a": 1})]), Step("done")])
    count = 1 + work(agent)

    sidecar.turns(1 + count)
    logs = 2 if agent.logs_subagents_within else 1 + count
    until(lambda: len(sidecar.sql("SELECT file FROM log_files")) == logs, "every log to be read")
    assert {(turn["fromLog"], turn["mendedUsd"]) for turn in sidecar.turns()[1:]} == {(False, None)}
    assert tokens(sidecar.turns()) == served(agent.model)
    assert not [decision for decision in sidecar.decisions() if "unguarded" in decision["text"]]


def test_claude_code_s_searches_and_compactions_are_imported_from_its_own_totals(claude):
    sidecar = claude.sidecar
    search = Step("found", usage={"input": 300}, raw_usage={"server_tool_use": {"web_search_requests": 2}})
    asking = [Step(calls=[("WebSearch", {"query": "a query"})]), search, *claude.delegate("SUB"), Step("done")]
    claude.run(asking, "--allowedTools", "WebSearch", SUB=[Step("sub done", usage=CACHED)])
    sidecar.cli("import", "--logs")
    session = sidecar.turns()[0]["session"]
    claude.run([Step("<summary>A summary.</summary>", usage={"input": 50_000})], "--resume", session, prompt="/compact")
    sidecar.cli("import", "--logs")
    (log,) = claude.config_folder.glob(f"projects/*/{session}.jsonl")
    stated = [line for line in map(json.loads, log.read_text().splitlines()) if line["type"] == "cost-state"]
    assert sum(turn["costUsd"] for turn in sidecar.turns()) == pytest.approx(stated[-1]["totalCostUSD"], rel=0.001)

    claude.run([Step("forked")], *claude.fork(session))
    terminal = claude.terminal("--resume", session)
    claude.model.script([Step("first answer"), Step("second answer")])
    for prompt, answer in (("one", "first answer"), ("/clear", claude.prompt_mark), ("two", "second answer")):
        terminal.type(prompt)
        terminal.wait_for(answer)
    terminal.type("/exit")
    until(lambda: sum('"cost-state"' in log.read_text() for log in log.parent.glob("*.jsonl")) == 3, "its exit")
    sidecar.cli("import", "--logs")

    beside_titles = tokens(sidecar.turns()) - served(claude.model)
    assert beside_titles.total() <= 2 * 120 and not served(claude.model) - tokens(sidecar.turns())


def test_a_codex_review_is_imported_once(codex):
    subprocess.run(["git", "init", "-q"], cwd=codex.workspace, env=codex.env, check=True)
    (codex.workspace / "new.txt").write_text("x")
    codex.model.script([Step(calls=[codex.shell("ls")]), Step("Looks fine.", usage=CACHED)])
    options = {"cwd": codex.workspace, "env": codex.env, "stdin": subprocess.DEVNULL, "capture_output": True}
    subprocess.run([codex.binary, "review", "--uncommitted"], check=True, timeout=120, **options)
    codex.sidecar.cli("import", "--logs")
    assert [turn["modelCalls"] for turn in codex.sidecar.turns()] == [2]
    assert tokens(codex.sidecar.turns()) == served(codex.model)


def test_claude_code_without_its_mod_is_charged_to_the_caps_and_the_person_is_told(claude):
    with Receiver() as receiver:
        notify = f'[notify]\nurls = ["{receiver.url}"]\non = ["unchecked"]'
        sidecar = guard(claude, f"{OFTEN}\n{notify}\n[spend]\nmax_usd_per_day = 1\n{PRICES}")

        claude.run([Step("unseen", usage={"input": 2000})], "--safe-mode")

        receiver.titles(1)
    (turn,) = sidecar.turns()
    assert (turn["fromLog"], float(turn["costUsd"])) == (True, 2)
    assert f"ran unguarded ({turn['session']})" in receiver.taken[0]["message"]
    assert "ran unguarded" in sidecar.cli("status", check=False).stdout
    assert "about $2.00 of $1.00" in claude.run([Step("never asked for")]).stdout and claude.model.left()


def drop_unsent(sidecar):
    waiting = [sidecar.home.glob("**/missed/*"), sidecar.home.glob("**/spool/*"), sidecar.dsh_home.glob("**/spool/*")]
    for file in [file for files in waiting for file in files]:
        file.unlink()


def test_a_turn_whose_second_half_was_lost_is_mended_from_its_log_and_charged_to_the_cap(agent):
    sidecar = guard(agent, f"{OFTEN}\n[spend]\nmax_usd_per_day = 5\n{PRICES}", bridge="[bridge]\ndeadline_ms = 3000\n")
    steps = [Step(calls=[agent.shell(command)]) for command in ("ls", "pwd", "id", "sleep 1.1", "date")]
    steps[3].before = sidecar.kill
    agent.run([Step("a first turn, which may get a title")])
    agent.run([*steps, Step("done")], *agent.resume(sidecar.turns(1)[0]["session"]))
    drop_unsent(sidecar)

    sidecar.start()

    def figures():
        return [
            (turn["modelCalls"], turn["toolCalls"], turn["incomplete"], turn["fromLog"]) for turn in sidecar.turns()
        ]

    until(lambda: figures()[1:] == [(6, 5, False, False)], "a whole record")
    assert tokens(sidecar.turns()) == served(agent.model)
    assert [row["spentUsd"] for row in sidecar.json("report") if row["type"] == "cap"] == [0.7]


def test_what_a_killed_harness_never_reported_is_mended_from_its_log(agent):
    def kill():
        time.sleep(2)  # a log is written in the background
        process.kill()

    sidecar = guard(agent, f"{OFTEN}\n{PRICES}", bridge="[bridge]\ndeadline_ms = 3000\n")
    steps = [Step(calls=[agent.shell(command)]) for command in ("ls", "pwd", "sleep 1.1", "id", "date")]
    steps[2].before, steps[4].before = sidecar.kill, kill
    with agent.start(steps) as process:
        process.wait()
    drop_unsent(sidecar)

    sidecar.start()

    until(lambda: [(each["modelCalls"], each["toolCalls"]) for each in sidecar.turns()] == [(4, 4)], "the mending")
