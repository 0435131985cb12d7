import itertools

import pytest

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import bash, read, subagent, write
from tests.support.dsh import ROOT, denied, outputs, said_by, stop_message

STRICT = (ROOT / "config/strict.toml").read_text()
# dsh moves a command to the background at its timeout, which makes it slow however fast this machine is.
SLOW = "slow_learn_ms = 100"


def reads(dsh, count, name="f"):
    for n in range(count):
        (dsh.workspace / f"{name}{n}").write_text(f"{n}")
    return [calls(read(f"{name}{n}")) for n in range(count)]


def test_the_step_gate_warns_by_default_and_denies_when_strict(guard, dsh, model):
    harness = dsh.sdk()
    result = harness.run(model.script("look", reads(dsh, 10)))
    [notice] = said_by(result, "sidecar")
    assert denied(result) == [False] * 10 and "8 tool calls without a progress report" in notice
    assert [notice in str(request["messages"]) for request in model.requests] == [False] * 9 + [True] * 2

    guard.configure(STRICT)
    report = Reply("Nothing odd in these eight files.", (read("f8"),))
    result = harness.run(model.script("look again", [*reads(dsh, 9), report]))
    assert denied(result) == [False] * 8 + [True, False] and "Step gate" in outputs(result)[8]
    assert [turn["byStep"] for turn in guard.turns(2)] == [0, 1]


def test_the_retry_breaker_judges_the_call_by_default_and_the_tool_when_strict(guard, dsh, model):
    harness = dsh.sdk()
    result = harness.run(model.script("find", [calls(read(name)) for name in "aaab"]))
    assert denied(result) == [False, False, True, False] and "failed the same way 2 times" in outputs(result)[2]

    guard.configure(STRICT)
    result = harness.run(model.script("find again", [*(calls(read(name)) for name in "abc"), calls(write("d"))]))
    assert denied(result) == [False, False, True, False] and "read has returned an error 2 times" in outputs(result)[2]
    assert [(turn["byRetry"], turn["errors"]) for turn in guard.turns(2)] == [(1, 3), (1, 2)]


@pytest.mark.parametrize("settings", ["[guards]", STRICT], ids=["default", "strict"])
def test_a_slow_command_is_sent_to_the_background_in_later_sessions_too(sandbox, guard, dsh, model, settings):
    guard.configure(f"{settings}\n{SLOW}")
    (dsh.workspace / "Makefile").write_text("test:\n\tsleep 60\n")
    harness, here = dsh.sdk(), f"cd {dsh.workspace} && "
    harness.run(model.script("test", [calls(bash("make test", timeoutMs=300))]))

    again = [bash(f"{here}make test"), bash(f"{here}ls"), bash("make test", run_in_background=True)]
    result = harness.run(model.script("test again", [calls(*again)]))
    assert denied(result) == [True, False, False] and "run_in_background: true" in outputs(result)[0]


def test_a_shell_with_no_background_flag_only_gets_a_warning(sandbox, guard, dsh, model):
    guard.configure("[guards]\nslow_learn_ms = 100\nslow_block_ms = 100")
    (dsh.workspace / "Makefile").write_text("test:\n\tsleep 0.2\n\tfalse\n")
    steps = [calls(("bash", {"command": "make test"}))] * 3
    result = dsh.sdk(profile="sdk-minimal").run(model.script("test", steps))

    assert denied(result) == [False, False, True] and "Retry breaker" in outputs(result)[2]
    assert "Slow command" in said_by(result, "sidecar")[0]


def test_a_subagent_has_guards_of_its_own(guard, dsh, model):
    guard.configure(STRICT)
    task = model.script("the child's part", reads(dsh, 9, "child"))
    dsh.headless(model.script("go", [*reads(dsh, 7), calls(subagent(task))]))

    turns = guard.turns(2)
    [child] = [turn for turn in turns if turn["parent"]]
    assert (child["toolCalls"], child["byStep"], child["parent"]) == (8, 1, turns[0]["session"])
    assert (turns[0]["toolCalls"], turns[0]["byStep"]) == (8, 0)


def test_a_model_that_retries_a_denied_call_is_stopped_and_the_session_goes_on(guard, dsh, model):
    harness, todo = dsh.sdk(), ("todo_write", {"todos": [{"content": "find it", "status": "pending"}]})
    session = harness.start_session()
    steps = itertools.chain([calls(read("gone"))] * 4, [calls(todo)], itertools.repeat(calls(read("gone"))))
    result = session.run(model.script("find it", steps))

    assert denied(result) == [False] * 2 + [True] * 2 + [False] + [True] * 3
    assert "every tool call in the last 5 model steps was denied" in stop_message(result)
    assert "approval/asked" not in {event["type"] for event in result.events}
    [turn] = guard.turns(1)
    assert (turn["reason"], turn["modelCalls"], turn["errors"], turn["blocked"]) == ("stopped", 8, 2, 5)

    harness.close()
    assert dsh.sdk().resume_session(session.id).run(model.script("thanks", [])).finish_reason == "completed"
    assert "find it" in str(model.requests[-1]["messages"][0])


def test_headless_says_why_it_was_stopped(guard, dsh, model):
    done = dsh.headless(model.script("find it", itertools.repeat(calls(read("gone")))))

    assert done.returncode == 1 and "Stopped by dsh-sidecar" in done.stderr
    assert len(model.requests) == 2 + 5
