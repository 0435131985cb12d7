"""A cap acts however Codex was started, also where nobody outside can interrupt its turn."""

import subprocess

import pytest

from tests.harnesses.checks import PRICES, guard, served, tokens
from tests.harnesses.codex.editor import Editor
from tests.harnesses.model import Step
from tests.harnesses.terminal import Terminal
from tests.support.sidecar import PATIENT
from tests.support.waiting import has_ended, until

CAP = f"[spend]\nmax_usd_per_prompt = 0.25\n{PRICES}"
STOPPED = "Stopped by dsh-sidecar: spend cap reached"


def polls(count):
    """Steps that fire no hook."""
    return [Step(calls=[("exec", "await new Promise((resolve) => setTimeout(resolve, 1500))")]) for _ in range(count)]


def test_in_an_editor_a_stopped_call_waits_through_a_restart_until_the_person_interrupts(codex):
    codex.mode = "direct"
    sidecar = guard(codex, CAP)
    codex.model.script(codex.writes(12))
    editor = Editor(codex)

    turn_id = editor.prompt()

    (turn,) = sidecar.turns(1)
    asked, files = len(codex.model.requests), codex.files()
    assert (turn["reason"], turn["stoppedBy"], asked <= 4) == ("stopped", "spend", True)
    sidecar.kill()
    sidecar.start()
    editor.call("turn/interrupt", threadId=editor.thread, turnId=turn_id)
    editor.wait_for(STOPPED)
    editor.wait_for_turns(1)
    assert (len(codex.model.requests), codex.files()) == (asked, files)
    codex.model.script([Step("still here")])
    editor.prompt()
    assert [turn["reason"] for turn in sidecar.turns(2)] == ["stopped", "completed"]


def test_in_an_editor_a_script_is_denied_once_and_a_model_that_goes_on_loses_the_server(codex):
    sidecar = guard(codex, CAP)
    costly = Step(calls=[codex.write("a.txt")], usage={"input": 300})
    codex.model.script([Step(calls=[codex.shell("sleep 1")], usage={"input": 300}), Step("I was stopped.")])
    editor = Editor(codex)

    editor.prompt()

    editor.wait_for_turns(1)
    editor.wait_for(STOPPED)
    assert (sidecar.turns(1)[0]["reason"], editor.server.poll()) == ("stopped", None)
    codex.model.script([costly, *codex.writes(12)])
    editor.prompt()
    until(lambda: editor.server.poll() is not None, "the server's end")
    assert "End your turn now" in codex.model.heard()
    assert codex.model.left() >= 10
    assert sidecar.turns(2)[1]["reason"] == "stopped"


def test_in_an_editor_a_goal_gets_no_further_round(codex):
    sidecar = guard(codex, f"[spend]\nmax_usd_per_day = 0.25\n{PRICES}")
    codex.model.script([Step(f"round {n}") for n in range(12)])
    editor = Editor(codex)

    editor.call("thread/goal/set", threadId=editor.thread, objective="go on")

    until(lambda: any(turn["reason"] == "stopped" for turn in sidecar.turns()), "a stop")
    until(lambda: tokens(sidecar.turns()) == served(codex.model), "every round's usage")
    assert (len(codex.model.requests) <= 4, editor.server.poll()) == (True, None)


def test_a_terminal_with_a_profile_waits_at_a_cap_and_escape_shows_why(codex):
    sidecar = guard(codex, CAP)
    (codex.config_folder / "work.config.toml").write_text("hide_agent_reasoning = true\n")
    codex.model.script(codex.writes(12))
    terminal = codex.terminal("--profile", "work")

    terminal.type("first prompt")

    assert sidecar.turns(1)[0]["reason"] == "stopped"
    terminal.wait_for("interrupting shows a stop")
    terminal.tmux("send-keys", "Escape")
    terminal.wait_for(STOPPED)
    assert len(codex.model.requests) <= 5


def test_a_terminal_with_an_override_is_ended_if_its_steps_fire_no_hook(codex):
    sidecar = guard(codex, CAP)
    codex.model.script(polls(12))
    terminal = codex.enter_context(Terminal(codex.home / "shell.tmux"))
    shell = ["sh", "-c", '"$0" -c hide_agent_reasoning=true; sleep 600', codex.binary]
    terminal.tmux("new", "-d", "-x", "220", "-y", "80", *shell, env=codex.env, cwd=codex.workspace)
    terminal.wait_for(codex.prompt_mark)

    terminal.type("first prompt")

    terminal.wait_for(STOPPED)
    assert (sidecar.turns(1)[0]["reason"], len(codex.model.requests) <= 6) == ("stopped", True)
    assert terminal.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{mouse_any_flag}").strip() == "0 1 0"


@pytest.mark.parametrize("as_job", [False, True])
def test_a_review_is_capped_and_charged_once(codex, as_job):
    sidecar = codex.sidecar
    sidecar.configure(f"{PRICES}\n{PATIENT}") if as_job else guard(codex, CAP)
    subprocess.run(["git", "init", "-q"], cwd=codex.workspace, env=codex.env, check=True)
    codex.command = lambda prompt, flags: [codex.binary, "review", "--uncommitted"]
    wrapper = [*sidecar.command, "exec", "--max-usd", "0.25", "--"] if as_job else ()

    run = codex.run([Step(calls=[codex.shell(f"echo {n}")]) for n in range(12)], wrapper=wrapper)

    assert (run.returncode, STOPPED in run.stderr) == (90 if as_job else 1, True), run.stderr
    (turn,) = sidecar.turns(1)
    assert (turn["reason"], turn["modelCalls"] in (3, 4), len(codex.model.requests) <= 4) == ("stopped", True, True)


def test_a_review_in_the_terminal_is_a_turn_of_its_own_that_a_cap_or_a_person_ends(codex):
    sidecar = guard(codex, CAP)
    subprocess.run(["git", "init", "-q"], cwd=codex.workspace, env=codex.env, check=True)
    codex.model.script([Step("first answer"), *(Step(calls=[codex.shell(f"echo {n}")]) for n in range(12))])
    terminal = codex.terminal()
    terminal.type("first prompt")
    sidecar.turns(1)

    terminal.type("/review look at it")

    terminal.wait_for(STOPPED)
    sidecar.turns(2)
    assert len(codex.model.requests) <= 5 and not sidecar.logged("turn_not_interrupted")
    codex.model.script([Step("still here")])
    terminal.type("second prompt")
    terminal.wait_for("still here")
    turns = [(turn["reason"], bool(turn["parent"])) for turn in sidecar.turns(3)]
    assert turns == [("completed", False), ("stopped", True), ("completed", False)]
    assert len(codex.model.requests) <= 6

    codex.model.script([Step(calls=[codex.shell("echo $$ > pid; touch begun; exec sleep 600")]), *polls(99)])
    terminal.type("/review it again")
    until((codex.workspace / "begun").exists, "the command")
    sidecar.cli("stop")

    terminal.wait_for("Stopped by a person")
    until(lambda: has_ended(int((codex.workspace / "pid").read_text())), "the command's end")


@pytest.mark.parametrize("option", ["--ephemeral", "--disable hooks", "-c features.hooks=false", "--cloud"])
def test_exec_refuses_an_option_that_no_hook_can_guard_and_names_it(codex, option):
    wrapper = [*codex.sidecar.command, "exec", "--max-usd", "2", "--", "timeout", "60"]

    run = codex.run([Step("done")], *option.split(), wrapper=wrapper)

    assert (run.returncode != 0, f"with {option}:" in run.stderr, codex.model.requests) == (True, True, []), run.stderr
