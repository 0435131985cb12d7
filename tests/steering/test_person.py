"""Only a person loosens a guard: which commands and edits count as an agent's, and what comes of them."""

import json
import os
import subprocess

import pytest

from sidecar import cli
from sidecar.days import now_ms
from sidecar.person import Agent as Caller
from sidecar.person import Process, agent_among
from sidecar.settings.loosening import loosens
from tests.daemon.peer import question
from tests.steering.conftest import PRICE, Agent
from tests.support.receiver import Receiver
from tests.support.waiting import until

CODEX_PERSON = {"CODEX_THREAD_ID": "t"}
CAP = "spend.max_usd_per_day"


@pytest.mark.parametrize(
    ("lineage", "caller"),
    [
        ([Process({}), Process({}, "/bin/zsh"), Process({}, "tmux")], None),
        ([Process({"CLAUDECODE": "1"})], None),
        ([Process({"CLAUDE_CODE_SESSION_ID": "c"})], ("claude-code", "c")),
        ([Process({}), Process({"DSH_SHELL": "1", "DSH_SESSION_ID": "d"}, "bash")], ("dsh", "d")),
        ([Process({}), Process({}, "/home/me/.local/bin/claude")], ("claude-code", "")),
        ([Process({}), Process({}, "/opt/codex")], ("codex", "")),
        ([Process(CODEX_PERSON), Process({}, "/opt/codex")], None),
        ([Process(CODEX_PERSON), Process(CODEX_PERSON | {"CODEX_TOOL_CALL_ID": "1"}, "bash")], ("codex", "t")),
        ([Process(CODEX_PERSON), Process({"CLAUDE_CODE_SESSION_ID": "c"}, "/opt/codex")], ("claude-code", "c")),
    ],
)
def test_a_process_is_an_agent_s_by_its_own_marks_or_those_of_an_ancestor(lineage, caller):
    assert agent_among(lineage) == (caller and Caller(*caller))


@pytest.mark.parametrize(
    "words",
    [
        "allow s",
        "pause",
        "forget",
        "uninstall",
        "service install",
        "service uninstall",
        "config accept",
        "setup --yes --no-service",
        "uninstall --all",
        "uninstall --purge --yes",
        "allow",
        "config set mode observe",
        "config set budget.max_files 13",
        "config set budget {enabled=false}",
        "config set prices.models.m {input=0,output=0}",
        "exec --set budget.max_files=13 -- true",
        "run --config other.toml",
    ],
)
def test_a_command_that_loosens_is_refused_in_an_agent_s_shell(words, sidecar, monkeypatch, capsys):
    monkeypatch.setenv("SIDECAR_HOME", str(sidecar.home))
    monkeypatch.setenv("DSH_HOME", str(sidecar.dsh_home))
    monkeypatch.setenv("DSH_SHELL", "1")
    before = sidecar.paths.settings.read_text()

    assert cli.main(words.split()) == 1

    assert "refused: only a person may" in capsys.readouterr().err
    assert sidecar.paths.settings.read_text() == before


def test_an_agent_may_run_our_tests_since_their_home_is_another(sidecar, tmp_path):
    outer = os.environ | {"HOME": str(tmp_path), "CLAUDE_CODE_SESSION_ID": "c"}
    scrubbed = ["env", "-i", *(f"{name}={value}" for name, value in sidecar.env.items())]
    command = ["sh", "-c", '"$@" && echo done', "sh", *scrubbed, *sidecar.command, "config", "set", "mode", "observe"]

    assert subprocess.run(command, env=outer | {"HOME": sidecar.env["HOME"]}, capture_output=True).returncode == 1
    assert subprocess.run(command, env=outer, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("key", "stricter", "looser"),
    [
        (CAP, 2, 2.5),
        (CAP, 1000, None),
        ("budget.max_files", 11, None),
        ("budget.action", None, "warn"),
        ("loop.enabled", True, False),
        ("mode", None, "observe"),
        ("bridge.on_failure", "deny", None),
        ("bridge.deadline_ms", 2000, None),
        ("spend.unpriced", None, "alert"),
        ("continue.max_consecutive", 16, 0),
        ("guards.exempt", [], ["bash"]),
        ("notify.on", None, ["cap"]),
    ],
)
def test_a_change_loosens_in_one_direction_only(key, stricter, looser):
    assert (loosens(key, stricter, looser), loosens(key, looser, stricter)) == (True, False)


def limit(sidecar):
    return next((cap["limitUsd"] for cap in sidecar.ask("sessions")["caps"]), None)


def shell(call, **fields):
    return question("tool_call", call=call, tool="bash", digest=1, text={"command": "./do"}) | {"at": now_ms()} | fields


def test_an_edit_during_a_call_tightens_at_once_and_loosens_only_once_it_is_accepted(start, sidecar):
    with Receiver() as receiver:
        rest = f'notify.urls = ["{receiver.url}"]\n{PRICE}'
        agent = Agent(start(f'{CAP} = 2\nnotify.urls = ["{receiver.url}"]'))
        sidecar.configure(f"{CAP} = 3\n{rest}")
        assert limit(sidecar) == 3

        agent.exchange(shell("one"))
        sidecar.configure(f"budget.max_files = 5\n{rest}")
        agent.send("tool_done", call="one", outcome="ok", at=now_ms())

        assert (limit(sidecar), sidecar.json("config")[0]["budget"]["max_files"]) == (3, 5)
        assert "sidecar config accept" in json.dumps(until(lambda: receiver.taken))
        notice, _ = agent.exchange(question("step", model="cent"))["commands"]
        assert notice["show"] and f"loosens {CAP}, so it waits" in notice["text"]
        assert f"loosens {CAP}" in sidecar.json("status")[0]["faults"][0]

        sidecar.configure(f"budget.max_files = 50\n{rest}")
        assert (limit(sidecar), sidecar.json("config")[0]["budget"]["max_files"]) == (3, 50)
        assert "it was 3, and is not set now" in sidecar.cli("config", "accept").stdout
        until(lambda: limit(sidecar) is None)


def test_an_edit_with_the_daemon_away_is_the_person_s_until_a_call_of_that_time_is_delivered(start, sidecar):
    start(f"{CAP} = 2")
    sidecar.stop()
    began = now_ms()
    peer = start(f"{CAP} = 100")
    assert limit(sidecar) == 100

    agent = Agent(peer)
    agent.exchange(shell("late", at=began, expired=True))
    agent.send("tool_done", call="late", outcome="ok", unchecked=True, at=now_ms())

    until(lambda: limit(sidecar) == 2)
