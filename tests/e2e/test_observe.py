"""Observe mode against the real dsh, and `replay` of the logs that such runs leave."""

import json
import re

import pytest

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import bash, read, subagent, write
from tests.support.dsh import denied, said_by, stop_message
from tests.support.sidecar import PATIENT
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("sandbox")

FAILING = bash("echo '1 failed'; exit 1")
FIELDS = ("session", "turn", "call_id", "tool", "policy", "command", "text", "figures")


def commands(rows):
    """Each session's in their order. Two sessions' events may share a millisecond."""
    return sorted(([row[field] for field in FIELDS] for row in rows), key=lambda command: command[0])


def recorded(sidecar):
    return commands(row | {"figures": json.loads(row["figures"])} for row in sidecar.decisions())


def test_observing_enforces_nothing_and_replay_gives_the_same_commands(guard, dsh, model):
    guard.configure(
        f'mode = "observe"\n{PATIENT}on_failure = "deny"\n[budget]\nmax_files = 3\n[spend]\nmax_usd_per_prompt = 0.1'
    )
    harness = dsh.sdk()
    session = harness.start_session()
    costly = Reply(calls=(read("f0"),), usage={"input_tokens": 2_000_000, "output_tokens": 5})
    scripts = {
        "files": [calls(*(write(f"f{n}", "héllo 😀") for n in range(4))), calls(bash("mkdir sub; echo x > sub/a"))],
        "move": [
            calls(write("f4"), write("f5"), write("sub/b")),
            calls(("working_directory", {"cd": "sub"})),
            calls(write("b", "the same file"), write("f4")),
            calls(("working_directory", {"cd": ".."})),
        ],
        "fail": [Reply(status=429), *[calls(FAILING)] * 3, *[calls(read("missing"))] * 3, calls(("bash", {}))],
        "loop": [calls(read("f0"))] * 11,
        "spend": [costly],
        "cut": [Reply("Half of it", (write("large"),), cut_off=True)],
    }
    results = [session.run(model.script(prompt, steps)) for prompt, steps in scripts.items()]
    model.script("stuck", [calls(read("f1"))] * 6)
    results.append(session.run(model.script("fork", [calls(("subagent_fork", subagent("stuck")[1]))])))
    until(lambda: any(turn["parent"] for turn in guard.turns()), "the subagent's turn")
    results.append(session.run("last"))
    nested = {"description": "Write", "code": "for (const n of 'abcd') await tools.write({file_path: n, content: n})"}
    harness.close()
    model.aside = Reply("A title, whose tokens no log holds", usage={"input_tokens": 0, "output_tokens": 0})
    dsh.headless_with_run_code(model.script("nested", [calls(("run_code", nested))]))
    until(lambda: not guard.sql("SELECT * FROM running"), "the last turn's record")

    for result in results:
        assert not any(denied(result)) and not stop_message(result)
        assert not said_by(result, "sidecar") and not said_by(result, "cordis-host-runner")
    assert all((dsh.workspace / name).exists() for name in ("f3", "sub/a", "sub/f4", "d"))
    assert {row["status"] for row in guard.decisions()} == {"observed", "recorded"}
    assert {(row["policy"], row["command"]) for row in guard.decisions()} == {
        *((policy, "deny") for policy in ("budget", "retry", "loop")),
        *(("stop", "stop"), ("spend", "stop"), ("spend", "alert"), ("step_gate", "notice"), ("continue", "followup")),
        *(("budget", "alert"), ("budget", "notice")),
    }
    turns = guard.turns()
    assert turns[0]["wouldDeny"] == {"budget": 2} and not any(turn["blocked"] for turn in turns)

    assert "would" in guard.cli("decisions").stdout.lower() and "would" in guard.cli("report").stdout.lower()

    live = recorded(guard)
    # Only checkpoints show that a command ran past the budget, and no log holds them.
    assert commands(guard.json("replay")) == [command for command in live if command[-1].get("rule") != "overrun"]
    printed = guard.cli("replay")
    assert f"Replayed {len(turns)} turns of 3 sessions" in printed.stdout
    cost = float(re.search(r"Estimated cost: \$(\d+\.\d+)", printed.stdout)[1])
    assert cost == pytest.approx(sum(turn["costUsd"] for turn in turns), abs=0.0002)  # a title is only estimated
    assert str(guard.dsh_home) not in printed.stderr
    assert recorded(guard) == live

    guard.stop()
    unguarded = dsh.sdk().run(model.script("no daemon", [calls(write("g"))]))
    assert denied(unguarded) == [False]


def test_replay_of_an_enforced_run_gives_the_commands_that_were_carried_out(guard, dsh, model):
    guard.configure("[continue]\nmin_interval_ms = 20")
    harness = dsh.sdk()
    harness.run(model.script("cut", [Reply(f"part {n}", cut_off=True) for n in range(9)]))
    harness.run(model.script("loop", [calls(write("a")), *[calls(read("a"))] * 20]))
    harness.close()
    guard.turns(5)

    live = recorded(guard)
    assert [command[5] for command in live].count("followup") == 3 and "stop" in [command[5] for command in live]
    replayed = guard.json("replay")
    for row in replayed:
        row["text"] = row["text"].replace("would not have run", "did not run")
    assert commands(replayed) == live
