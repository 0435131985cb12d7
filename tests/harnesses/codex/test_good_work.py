"""Codex's polls and goals, and a turn that another hook keeps going. None of them fires a hook of ours."""

import json
import re

from tests.harnesses.checks import guard
from tests.harnesses.codex.editor import Editor
from tests.harnesses.model import Step
from tests.support.waiting import until

IDLE = "[stop]\nafter_idle_steps = 4\n"


def replayed(codex):
    lines = map(json.loads, codex.sidecar.cli("replay", codex.config_folder, "--json").stdout.splitlines())
    return [line["policy"] for line in lines if line["command"] in ("deny", "stop")]


def test_polling_a_long_build_runs_on_live_and_in_replay(codex):
    sidecar = guard(codex, IDLE)
    start = "store('id', (await tools.exec_command({cmd: 'cat', tty: true, yield_time_ms: 250})).session_id)"
    poll = "text(await tools.write_stdin({session_id: load('id'), chars: ' ', yield_time_ms: 300}))"

    codex.run([Step(calls=[("exec", start)]), *[Step(calls=[("exec", poll)])] * 8, Step("built")])

    assert len(re.findall("wall_time_seconds", codex.model.heard())) >= 8
    assert (sidecar.turns(1)[0]["reason"], codex.model.left(), replayed(codex)) == ("completed", 0, [])


def test_each_round_of_a_goal_has_a_fresh_budget_live_and_in_replay(codex):
    sidecar = guard(codex, "[budget]\nmax_files = 1\n[stop]\nafter_idle_rounds = 2")
    codex.model.script([step for write in codex.writes(3) for step in (write, Step("round done"))])
    editor = Editor(codex)

    editor.call("thread/goal/set", threadId=editor.thread, objective="go on")

    until(lambda: any(turn["reason"] == "stopped" for turn in sidecar.turns()), "the idle rounds' stop")
    assert codex.files() == ["0.txt", "1.txt", "2.txt"]
    assert "budget" not in replayed(codex)


def test_a_turn_that_another_hook_keeps_going_with_no_call_is_stopped(codex):
    again = {"type": "command", "command": """sleep 0.3; echo '{"decision": "block", "reason": "again"}'"""}
    (codex.config_folder / "hooks.json").write_text(json.dumps({"hooks": {"Stop": [{"hooks": [again]}]}}))
    sidecar = guard(codex, IDLE)

    codex.run([Step(f"thinking {n}") for n in range(40)], "--dangerously-bypass-hook-trust")

    assert (sidecar.turns(1)[0]["reason"], codex.model.left() > 20) == ("stopped", True)
