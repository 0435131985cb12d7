"""What the gateway makes of a harness that ends in the middle of a hook or a turn."""

import asyncio
import json
import os
import signal
import subprocess
from datetime import UTC, datetime

import aiohttp
import pytest

from sidecar.days import now_ms
from tests.faults.gateway.agents import PRICES, Agents
from tests.harnesses.checks import held_session
from tests.support.machine import small_disk
from tests.support.sidecar import PATIENT, Sidecar
from tests.support.waiting import until

BRIEF_PARENT = ("/bin/sh", "-c", '"$@"; true', "parent")


@pytest.fixture
def run_hook(sidecar, folder):
    """Runs Codex's installed hook, as a child of this process or of a launcher."""
    sidecar.configure(PATIENT)
    with Agents(sidecar, folder / "agents") as agents:
        agents.install()

    def run(event, turn, *launcher, session="s"):
        payload = {"hook_event_name": event, "session_id": session, "turn_id": turn, "cwd": "/"}
        payload |= {"tool_name": "Bash", "tool_use_id": turn, "tool_input": {"command": "true"}}
        command = [*launcher, "/bin/sh", "-c", agents.hook]
        subprocess.run(command, input=json.dumps(payload).encode(), capture_output=True, env=sidecar.env, check=True)

    return run


def test_a_hook_whose_harness_is_gone_names_no_other_process_as_its_harness(sidecar, folder):
    with Agents(sidecar, folder / "agents") as agents:
        agents.install()
    payload = json.dumps({"hook_event_name": "Stop", "session_id": "s", "turn_id": "t", "cwd": "/"}).encode()
    reader, unread = os.pipe()
    os.close(reader)

    def processes_named(stdout):
        subprocess.run(["/bin/sh", "-c", agents.hook], input=payload, stdout=stdout, env=sidecar.env, check=True)
        return [json.loads(file.read_text())["pid"] for file in sidecar.home.glob("gateway/codex/missed/*")]

    assert processes_named(unread) == []
    assert processes_named(subprocess.PIPE) == [os.getpid()]
    os.close(unread)


def test_a_command_that_is_interrupted_before_its_verdict_is_not_charged(sidecar, folder):
    sidecar.configure(f'{PATIENT}[spend]\nmax_usd_per_day = 0.05\nat_cap = "wait"\n{PRICES}')
    with Agents(sidecar, folder / "agents") as agents:
        agents.install()
        sidecar.start()
        agent = agents.start("codex", steps=1, calls=1, pace_ms=1)
        held_session(sidecar)
        agent.process.send_signal(signal.SIGINT)
        agents.wait(60)

    (turn,) = sidecar.turns(1)
    assert (turn["modelCalls"], turn["toolCalls"]) == (1, 0)


def test_the_end_of_a_killed_process_does_not_end_the_turn_of_the_next_that_has_the_same_number(sidecar, folder):
    def post(pid, *events):
        async def send():
            connector = aiohttp.UnixConnector(str(sidecar.home / "gateway/socket"))
            stamped = [{"session": "s", "turn": 1, "at": now_ms(), "mono": now_ms()} | each for each in events]
            async with aiohttp.ClientSession(connector=connector) as client:
                answer = await client.post("http://gateway/claude-code", json={"pid": pid, "events": stamped})
                assert "fault" not in await answer.json()

        asyncio.run(send())

    start = [{"type": "session", "workspace": "/"}, {"type": "turn_start"}]
    sidecar.configure(PATIENT)
    sidecar.cli("install", "--harness", "claude-code")
    sidecar.start()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as first:
        post(first.pid, *start, *(each | {"session": "witness"} for each in start))
        post(os.getpid(), *start)
    until(lambda: any(turn["session"] == "witness" for turn in sidecar.turns()), "the end of the first process")

    post(os.getpid(), {"type": "turn_end", "reason": "completed"})

    assert [turn["reason"] for turn in sidecar.turns() if turn["session"] == "s"] == ["interrupted", "completed"]


def test_a_resumed_turn_outlives_the_last_process_and_a_call_with_no_hook_marks_it(sidecar, folder):
    def log(kind, **payload):
        line = {"timestamp": datetime.now(UTC).isoformat(), "type": kind, "payload": payload | {"turn_id": "resumed"}}
        with (folder / "agents/s.jsonl").open("a") as transcript:
            print(json.dumps(line), file=transcript)

    def followed():
        return json.loads(next(sidecar.home.glob("gateway/codex/sessions/*.json")).read_text())

    sidecar.configure(PATIENT)
    with Agents(sidecar, folder / "agents") as agents:
        agents.install()
        agents.start("codex", "s", steps=1, calls=1, pace_ms=1)
        agents.wait(60)
    log("event_msg", type="task_started")
    sidecar.start()
    until(lambda: sidecar.turns() and followed()["offset"] == (folder / "agents/s.jsonl").stat().st_size, "the log")
    assert followed()["running"] == "resumed"
    sidecar.kill()
    log("event_msg", type="token_count")
    sidecar.start()
    until(lambda: followed()["offset"] == (folder / "agents/s.jsonl").stat().st_size, "the next gateway")
    assert followed()["running"] == "resumed"

    log("event_msg", type="item_completed", item={"type": "CommandExecution", "id": "unheard", "exit_code": 0})
    log("event_msg", type="task_complete")

    assert [(turn["reason"], turn["lostEvents"]) for turn in sidecar.turns(2)] == [("completed", 0), ("completed", 1)]


def test_a_cap_ends_a_run_whose_first_hook_gave_up_before_the_gateway_could_check_it(sidecar, folder):
    sidecar.configure(f"[bridge]\ndeadline_ms = 2000\n[spend]\nmax_usd_per_prompt = 0.55\n{PRICES}")
    with Agents(sidecar, folder / "agents") as agents:
        agents.install()
        sidecar.start().process.send_signal(signal.SIGSTOP)
        agents.start("codex", steps=200, calls=1, pace_ms=100)
        until(lambda: any(sidecar.home.glob("gateway/codex/missed/*.json")), "the first hook's end")
        sidecar.process.send_signal(signal.SIGCONT)
        agents.wait(60)

    assert agents.turns()[0].all("ended")[0]["stopped"]


def test_a_hook_that_outlives_its_process_does_not_end_the_turn_of_the_next(sidecar, run_hook):
    sidecar.start()
    for turn in ("first", "second"):
        run_hook("UserPromptSubmit", turn)
    run_hook("PostToolUse", "first", *BRIEF_PARENT)
    run_hook("UserPromptSubmit", "only", *BRIEF_PARENT, session="witness")
    until(lambda: any(turn["session"] == "witness" for turn in sidecar.turns()), "the end of the brief processes")

    assert [row["session"] for row in sidecar.sql("SELECT session FROM running")] == ["s"]


def test_the_missed_prompt_of_a_dead_process_does_not_displace_the_turn_of_the_next(sidecar, folder, run_hook):
    run_hook("UserPromptSubmit", "orphan", *BRIEF_PARENT)
    (missed,) = sidecar.home.glob("gateway/codex/missed/*.json")
    held_back = missed.rename(folder / missed.name)
    sidecar.start()
    run_hook("UserPromptSubmit", "resumed")

    held_back.rename(missed)
    run_hook("Stop", "resumed")

    assert [(turn["turn"], turn["reason"]) for turn in sidecar.turns(1)] == [(1, "completed")]
    assert not missed.exists() and not sidecar.sql("SELECT * FROM running")


def test_a_resumed_session_repeats_no_number_of_a_turn_that_ran_on_a_full_disk(folder):
    with small_disk(folder / "sidecar-home") as disk, Sidecar(folder) as sidecar:
        sidecar.configure(PATIENT)
        with Agents(sidecar, folder / "agents") as agents:
            agents.install()
            for prepare, turns in ((disk.free, 1), (disk.fill, 2), (disk.free, 1)):
                prepare()
                agents.start("claude-code", "s", turns=turns, steps=1, calls=1, pace_ms=1)
                agents.wait(60)
        sidecar.start()

        assert [turn["turn"] for turn in sidecar.turns(2)] == [1, 4]
