"""The budget's question, and the commands that a person types inside a harness."""

import json
import re
import time

import pytest

from tests.harnesses.checks import PRICES, guard
from tests.harnesses.model import Step
from tests.support.receiver import Receiver
from tests.support.waiting import until

ASKING = f'[budget]\naction = "ask"\nmax_files = 2\n{PRICES}'
QUESTION = "Allow 2 more files"


def choose(terminal, question, label):
    """Moves to a label of an open dialog and takes it. A dialog ignores keys that follow others too closely."""

    def press():
        time.sleep(0.3)
        if not terminal.shows(question):
            return True
        on_it = label == "Escape" or re.search(rf"❯ \d\. {label}", terminal.tmux("capture-pane", "-p"))
        terminal.tmux("send-keys", "Escape" if label == "Escape" else "Enter" if on_it else "Down")
        time.sleep(0.7)
        return False

    until(lambda: terminal.shows(question), question)
    until(press, "the dialog to close")


def test_a_headless_run_is_denied_with_no_wait_and_raises_an_alert(agent):
    with Receiver() as receiver:
        sidecar = guard(agent, f'{ASKING}[notify]\nurls = ["{receiver.url}"]\n')

        run = agent.run([*agent.writes(4), Step("done")])

        assert agent.files() == ["0.txt", "1.txt"]
        assert "run `sidecar allow " in run.stderr
        assert sidecar.turns(1)[0]["denials"] == {"budget": 2}
        assert "said no" not in str(agent.model.requests)
        until(lambda: "ended with work undone" in str(receiver.taken), "the alert")


@pytest.mark.needs("terminal", "ask")
def test_the_question_is_answered_each_way_in_the_terminal_and_escape_denies(agent):
    sidecar = guard(agent, ASKING)
    terminal = None

    def prompt(name, label=""):
        nonlocal terminal
        together = Step(calls=[agent.write(f"{name}{n}.txt") for n in (2, 3)])
        agent.model.script([*agent.writes(2, name), together, Step(f"finished {name}")])
        terminal = terminal or agent.terminal()
        terminal.type(f"prompt {name}")
        terminal.wait_for(f"Changed: {name}0.txt, {name}1.txt.")
        assert "2 files changed · waiting for you" in sidecar.cli("statusline").stdout
        if label:
            choose(terminal, QUESTION, label)

    prompt("a", "Allow more")
    terminal.wait_for("finished a")
    prompt("b", "Deny")
    terminal.wait_for("finished b")
    terminal.wait_for("type `/sidecar allow` here")
    assert "said no" in str(agent.model.requests[-1])
    prompt("c", "Escape")
    sidecar.turns(3)
    prompt("d", "Stop the turn")
    terminal.wait_for("Stopped by a person")
    sidecar.turns(4)
    prompt("e")
    sidecar.cli("allow", sidecar.turns(4)[0]["session"])
    terminal.wait_for("finished e")
    choose(terminal, QUESTION, "Deny")
    terminal.wait_for("was settled already")

    assert [turn["reason"] for turn in sidecar.turns(5)] == ["completed"] * 3 + ["stopped", "completed"]
    assert agent.files() == [f"{name}{n}.txt" for name in "abcde" for n in range(4 if name in "ae" else 2)]
    assert "type `/sidecar" not in str(agent.model.requests)
    assert sum(each["text"].count("said no") for each in sidecar.decisions()) == 4


def test_a_hold_shows_in_the_status_line_and_a_typed_allow_frees_it(claude):
    guard(claude, f'[spend]\nmax_usd_per_prompt = 0.25\nat_cap = "wait"\n{PRICES}')
    claude.model.script([*claude.writes(3), Step("all done")])
    terminal = claude.terminal()
    terminal.type("first prompt")

    terminal.wait_for("about $0.30 · 3 files changed · held at max_usd_per_prompt")
    terminal.type("/sidecar allow")

    terminal.wait_for("all done")


@pytest.mark.needs("terminal")
def test_a_person_s_commands_run_with_no_model_call(agent):
    sidecar, name = guard(agent, ASKING), agent.traits.phrases.command
    can_ask = "ask" in agent.traits.abilities
    agent.model.script([*agent.writes(3), Step("all done")])
    terminal = agent.terminal()
    terminal.type("first prompt")
    if can_ask:
        choose(terminal, QUESTION, "Escape")
    terminal.wait_for(f"type `{name} allow` here")
    session = sidecar.turns(1)[0]["session"]
    requests = len(agent.model.requests)

    for line, answer in (
        ("status", "Budget: 2 of 2 files"),
        ("diff", "+++ b/1.txt"),
        ("stop", "Nothing is running."),
        ("allow --files many", "--files takes an amount"),
        ("allow", "Granted the next prompt 2 files"),
        ("undo", "delete 0.txt"),
    ):
        terminal.type(f"{name} {line}")
        terminal.wait_for(answer)
    assert agent.files() == ["0.txt", "1.txt"]
    choose(terminal, "Go ahead?", "Yes") if can_ask else terminal.type(f"{name} undo --yes")
    terminal.wait_for(f"{name} redo ")

    assert agent.files() == []
    assert len(agent.model.requests) == requests
    assert sidecar.cli("statusline").stdout == "\n"
    piped = sidecar.cli("statusline", input=json.dumps({"session_id": session}))
    assert piped.stdout == f"about ${sidecar.turns(1)[0]['costUsd']:.2f} · 2 files changed\n"
    agent.model.script([*agent.writes(4, "more"), Step("done again")])
    terminal.type("sidecar undo seems to work, so go on")
    terminal.wait_for("done again")
    assert len(agent.files()) == 4
    heard = agent.model.heard()
    assert ("dsh-sidecar's undo" in heard, "Budget:" in heard) == (True, False)
    assert [turn["prompt"] for turn in sidecar.turns(2)] == [1, 2]


@pytest.mark.needs("terminal")
def test_a_headless_prompt_cannot_allow_or_undo(agent):
    sidecar = guard(agent, ASKING)

    run = agent.run([Step("asked the model")], prompt=f"{agent.traits.phrases.command} allow")

    assert "only a person may run allow" in run.stdout + run.stderr
    assert (agent.model.requests, sidecar.decisions()) == ([], [])


@pytest.mark.needs("terminal")
def test_where_a_subagent_s_question_cannot_be_put_the_person_is_shown_what_to_type(agent):
    sidecar, name = guard(agent, ASKING), agent.traits.phrases.command
    agent.model.script([*agent.delegate("helper"), Step("all done")], helper=[*agent.writes(3), Step("done")])
    terminal = agent.terminal(*agent.no_questions)

    terminal.type("first prompt")

    terminal.wait_for("To go past the change budget")
    terminal.wait_for("all done")
    until(lambda: "Nothing is running" in sidecar.cli("status").stdout, "the prompt to end")
    assert agent.files() == ["0.txt", "1.txt"]
    assert "said no" not in str(agent.model.requests)
    assert "dsh-sidecar: dsh-sidecar" not in terminal.screen()
    terminal.type(f"{name} undo")
    terminal.wait_for(f"To do this, type `{name} undo --yes`")
