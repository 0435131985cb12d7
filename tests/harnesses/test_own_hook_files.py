"""The harnesses whose command hooks are in files of our own, and which take a failed hook for a denial."""

import json
import threading
import time

import pytest

from sidecar.harnesses import HARNESSES
from sidecar.harnesses.command_hooked import OwnHookFiles
from tests.harnesses.checks import PRICES, failures, guard, served, tokens
from tests.harnesses.drivers import DRIVERS
from tests.harnesses.model import Step
from tests.support.home import adopt
from tests.support.waiting import until

SWITCHES = {
    "gemini": [
        (".gemini/settings.json", {"hooksConfig": {"enabled": False}}, "hooksConfig.enabled is false"),
        (".gemini/settings.json", {"hooksConfig": {"disabled": ["dsh-sidecar"]}}, "hooksConfig.disabled lists"),
        (".gemini/extensions/extension-enablement.json", {"dsh-sidecar": {"overrides": ["!/*"]}}, "is disabled"),
    ],
    "copilot": [(".github/copilot/settings.json", {"disableAllHooks": True}, "disableAllHooks is set")],
}
THINKING_S = 5
"""The person's pause before they approve. An edit in its last seconds cannot be told from the command's."""
QUESTIONS = {"gemini": "Allow execution", "copilot": "Do you want"}


@pytest.fixture(params=[name for name, make in HARNESSES.items() if isinstance(make(), OwnHookFiles)])
def hooked(request, sidecar):
    with DRIVERS[request.param](sidecar) as program:
        yield program


def test_a_hook_that_crashes_or_is_deleted_blocks_nothing_and_fails_the_doctor(hooked):
    sidecar = guard(hooked)
    folder, steps = sidecar.home / "gateway" / hooked.name, hooked.writes(4)
    steps[0].before = lambda: (folder / "sidecar_hook.py").write_text("raise RuntimeError")
    steps[1].before = (folder / "sidecar_hook.py").unlink
    steps[2].before = lambda: (folder / "sidecar_hook.sh").write_text("if (")
    steps[3].before = (folder / "sidecar_hook.sh").unlink

    run = hooked.run([*steps, Step("done")])

    assert (run.returncode, run.stdout.strip(), len(hooked.files())) == (0, "done", 4), run.stderr
    assert "differ from those that this command ships" in failures(sidecar)


def test_the_doctor_names_each_switch_that_turns_the_hooks_off(hooked, monkeypatch):
    adopt(hooked.sidecar.env, monkeypatch)
    monkeypatch.chdir(hooked.home)
    hooked.install()
    harness = HARNESSES[hooked.name]()
    for name, content, complaint in SWITCHES[hooked.name]:
        assert harness.check_bridge(None).status == "ok"
        (file := hooked.home / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"\ufeff// See http://localhost\r\n{json.dumps(content)}")
        assert complaint in harness.check_bridge(None).detail
        file.unlink()


def test_a_job_on_github_actions_goes_on_after_a_cut_off_and_is_checked(hooked):
    sidecar = guard(hooked, f"[continue]\nmin_interval_ms = 0\n{PRICES}")
    hooked.env["GITHUB_SHA"] = "0"  # Gemini CLI then keeps our variables from its hooks
    cut = [Step(f"part {n}", cut=True) for n in range(3)]  # Copilot CLI goes on twice by itself
    job = [*sidecar.command, "exec", "--check", "test -f 0.txt", "--"]

    run = hooked.run([*cut, Step("the rest"), *hooked.writes(1), Step("done")], wrapper=job)

    assert (run.returncode, hooked.model.left()) == (0, 0), run.stderr
    *earlier, last = turns = sidecar.turns(2)
    assert ({turn["reason"] for turn in earlier}, last["reason"]) == ({"max-tokens"}, "completed")
    assert {(turn["prompt"], bool(turn["job"])) for turn in turns} == {(1, True)}
    assert tokens(turns) == served(hooked.model)


def test_an_edit_during_an_approval_stays_the_person_s_and_an_interrupted_request_is_estimated(hooked):
    sidecar, root, interrupted = guard(hooked, PRICES), hooked.workspace, threading.Event()
    asking = hooked.interactive()[:1]
    hooked.interactive = lambda: asking
    commands = ("touch first.txt", "touch second.txt; sleep 3")
    hanging = Step("too late", before=lambda: interrupted.wait(60))
    hooked.model.script([*(Step(calls=[hooked.shell(command)]) for command in commands), hanging])
    terminal = hooked.terminal()

    terminal.type("first prompt")
    for name in ("first", "second"):
        terminal.wait_for(f"touch {name}.txt")
        terminal.wait_for(QUESTIONS[hooked.name])
        until(lambda: "approval" in str(sidecar.json("status")), "the question's hook")
        (root / f"before-{name}.txt").write_text("mine")
        time.sleep(THINKING_S)
        terminal.tmux("send-keys", "Enter")
        until((root / f"{name}.txt").exists, "the command")
    until(lambda: not hooked.model.left(), "the last request")
    hooked.interrupt(terminal)
    (turn,) = sidecar.turns(1)
    interrupted.set()

    assert (turn["reason"], turn["estimated"]) == ("aborted", True)
    assert tokens([turn]) == {"input": 200, "output": 40, "cacheRead": 120}
    until(lambda: sidecar.cli("undo", "--yes", cwd=root, check=False).returncode == 0, "the prompt to end")
    assert hooked.files() == ["before-first.txt", "before-second.txt"]
