"""A replay finds no fault in healthy work, in whatever form a harness has logged it."""

import json

import pytest

from tests.replay.claude_logs import ClaudeLog, new_id
from tests.replay.codex_logs import CodexLog


def objections(replay, home):
    lines = map(json.loads, replay(args=[home, "--json"]).out.splitlines())
    return [line["policy"] for line in lines if line["command"] in ("deny", "stop")]


def write(name):
    return ("Write", {"file_path": f"/repo/{name}", "content": "x"})


@pytest.mark.parametrize(
    ("marks", "denied"),
    [
        ({"turnOrigin": "scheduled", "scheduledTaskId": "a1"}, []),
        ({"origin": {"kind": "channel", "server": "chat"}}, []),
        ({"fired": True}, []),
        ({"origin": {"kind": "task-notification"}}, ["budget"] * 2),
    ],
    ids=["scheduled", "channel", "scheduled, in an older version", "a background result"],
)
def test_a_scheduled_run_or_a_channel_s_message_has_a_fresh_budget(replay, tmp_path, marks, denied):
    replay.configure("[budget]\nmax_files = 1")
    log = ClaudeLog().prompt().step(write("first")).reply()
    for name in "ab":
        if "fired" in marks:
            log.add("system", subtype="scheduled_task_fire")
        log.add("user", 1000, message={"role": "user", "content": "check"}, isMeta=True, **marks)
        log.step(write(name)).reply()
    log.save(tmp_path / "claude")

    assert objections(replay, tmp_path / "claude") == denied


@pytest.mark.parametrize("lost", ["results", "edits"])
def test_a_subagent_whose_other_lines_are_elsewhere_is_not_taken_for_a_loop(replay, tmp_path, lost):
    parent = ClaudeLog().prompt().reply()
    log = parent.subagent("a1").prompt()
    for number in range(20):
        log.step(("Edit", {"file_path": "/repo/a", "new_string": str(number)}))
        log.step(("Bash", {"command": "make test"}), output="Exit code 1\nFAILED", error=True)
    elsewhere = "tool_result" if lost == "results" else "'Edit'"
    log.entries = [entry for entry in log.entries if elsewhere not in str(entry)]
    for each in (parent, log):
        each.save(tmp_path / "claude")

    assert objections(replay, tmp_path / "claude") == []


def script(log, source):
    call = new_id()
    log.add("response_item", 900, type="custom_tool_call", name="exec", call_id=call, input=source)._charge((9, 9, 0))
    log.add("response_item", 50, type="custom_tool_call_output", call_id=call, output="Script completed\nOutput:\n")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('await tools.apply_patch("*** Begin Patch\\n*** Update File: a\\n+NUMBER\\n*** End Patch")', set()),
        ('text(await tools.exec_command({cmd: "cat NUMBER"}))', set()),
        ('text("NUMBER")', {"progress"}),
    ],
    ids=["patches", "commands", "nothing"],
)
def test_the_scripts_of_codex_s_older_code_mode_stand_for_their_calls(replay, tmp_path, source, expected):
    replay.configure("[budget]\nmax_mutations = 100")
    log = CodexLog().prompt()
    for number in range(35):
        script(log, source.replace("NUMBER", str(number)))
        if not expected:
            log.step("make test", "FAILED", status=1)
    log.reply().save(tmp_path / "codex")

    assert set(objections(replay, tmp_path / "codex")) == expected


@pytest.mark.parametrize(("first", "expected"), [({}, []), ({"timeout": 600_000}, ["slow"])], ids=["approval", "slow"])
def test_a_wait_for_approval_does_not_make_a_command_slow(replay, tmp_path, first, expected):
    log = ClaudeLog().prompt().reply(uses=[("Bash", {"command": "make", **first})])
    result = {"type": "tool_result", "tool_use_id": log.asked[0]["id"], "content": "ok"}
    log.add("user", 300_000, message={"role": "user", "content": [result]})
    log.step(("Bash", {"command": "make"})).reply().save(tmp_path / "claude")

    assert objections(replay, tmp_path / "claude") == expected


def test_a_turn_that_a_long_check_sends_back_is_still_one_turn(replay, tmp_path):
    log = ClaudeLog().prompt().reply()
    log.add("user", 600_000, message={"role": "user", "content": "Stop hook feedback:\nnot done"}, isMeta=True)
    log.reply().save(tmp_path / "claude")

    assert "Replayed 1 turn " in replay(args=[tmp_path / "claude"]).prose
