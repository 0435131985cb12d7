"""Holds and stops in Codex, whose hooks can hold a call but not a model step."""

import psutil
import pytest

from tests.harnesses.checks import PRICES, guard, held_session, overhearing
from tests.harnesses.driver import finish
from tests.harnesses.model import Step
from tests.support.waiting import has_ended, until

IMPATIENT = '// @exec: {"yield_time_ms": 3000}\n'


def test_a_call_that_codex_holds_for_long_is_not_taken_for_many(codex):
    codex.mode = "direct"
    sidecar = guard(codex, f'[spend]\nmax_usd_per_prompt = 0.15\nat_cap = "wait"\n{PRICES}')
    process = codex.start([*codex.writes(3), Step("done")])
    session = held_session(sidecar)

    with overhearing(sidecar) as frames:
        until(lambda: sum(b'"hold"' in frame for frame in frames) >= 2, "two more questions")
    sidecar.cli("allow", session, "--usd", "5")

    assert (finish(process).stdout.strip(), len(codex.files())) == ("done", 3)
    assert not any(b'"tool_call"' in frame for frame in frames)


@pytest.mark.parametrize("calls_a_tool", [True, False])
def test_codex_is_stopped_when_its_steps_get_past_a_hold(codex, calls_a_tool):
    sidecar = guard(codex, f'[spend]\nmax_usd_per_prompt = 0.15\nat_cap = "wait"\n{PRICES}')
    idle = "await new Promise((resolve) => setTimeout(resolve, 600_000))"
    scripts = [codex.write(f"{n}.txt")[1] if calls_a_tool else idle for n in range(9)]

    run = codex.run([Step(calls=[("exec", IMPATIENT + script)]) for script in scripts])

    assert "Stopped by dsh-sidecar: spend cap reached" in run.stderr
    (turn,) = sidecar.turns(1)
    assert (turn["reason"], turn["stoppedBy"]) == ("stopped", "spend")
    assert len(codex.model.requests) <= 5
    last = sidecar.sql("SELECT text FROM decisions WHERE command = 'alert' ORDER BY id")[-1]
    assert "the turn cannot be held, so it is stopped" in last["text"]


def test_a_held_hook_does_not_outlive_codex_and_the_daemon(codex):
    codex.mode = "direct"
    sidecar = guard(codex, f'[spend]\nmax_usd_per_prompt = 0.15\nat_cap = "wait"\n{PRICES}')
    process = codex.start(codex.writes(9))
    held_session(sidecar)
    children = psutil.Process(process.pid).children(recursive=True)
    [hook] = [child for child in children if "sidecar_hook" in " ".join(child.cmdline())]

    process.kill()
    process.wait()
    sidecar.kill()

    until(lambda: has_ended(hook.pid), "the hook's end")


def test_a_cap_interrupts_codexs_root_and_subagent_and_leaves_its_server_running(codex):
    sidecar = guard(codex, f"[spend]\nmax_usd_per_prompt = 0.55\n{PRICES}")
    own, delegated = ([Step(calls=[codex.write(f"{name}{n}.txt")]) for n in range(12)] for name in "ab")
    spawn, _ = codex.delegate("SUB work")
    own[0].before = lambda: sidecar.turns(1)  # the subagent reaches the cap first
    codex.model.script([spawn, *own], SUB=delegated)
    terminal = codex.terminal()

    terminal.type("first prompt")

    terminal.wait_for("Stopped by dsh-sidecar: spend cap reached")
    assert [(turn["reason"], bool(turn["parent"])) for turn in sidecar.turns(2)] == [
        ("stopped", False),
        ("stopped", True),
    ]
    assert len(codex.model.requests) <= 9 and not sidecar.logged("turn_not_interrupted")
    codex.model.script([Step("still here")])
    terminal.type("second prompt")
    terminal.wait_for("still here")


def test_a_subagent_that_is_stopped_for_its_denials_does_not_end_its_parents_run(codex):
    sidecar = guard(codex, "[stop]\nafter_denials = 1\n[budget]\nmax_files = 1")
    delegated = [*codex.writes(3), Step("I was stopped.")]

    run = codex.run([*codex.delegate("SUB work"), Step("done")], SUB=delegated)

    assert (run.returncode, run.stdout.strip()) == (0, "done")
    assert {bool(turn["parent"]): turn["reason"] for turn in sidecar.turns(2)} == {True: "stopped", False: "completed"}
