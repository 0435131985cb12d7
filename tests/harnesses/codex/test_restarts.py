"""Codex's turns that go on after a fault or a cut-off, and those that must not."""

import time

import psutil
import pytest

from sidecar.harnesses.codex.dialect import resume_arguments
from sidecar.harnesses.codex.logs.limits import failure_of
from tests.harnesses.checks import guard
from tests.harnesses.driver import finish
from tests.harnesses.model import Step
from tests.harnesses.test_windows import after, states
from tests.support.waiting import until


def test_a_job_is_continued_after_a_cut_off_within_its_prompt_and_a_signal_ends_its_wait(codex):
    sidecar = guard(codex, "[budget]\nmax_files = 2")
    codex.fail_fast()
    steps = [*codex.writes(2), Step("Half", cut=True), *codex.writes(1, "more"), Step("done")]

    run = codex.run(steps, "--json", wrapper=codex.job())

    assert '"text":"done"' in run.stdout, run.stderr
    turns = [(turn["reason"], turn["prompt"], turn["continued"]) for turn in sidecar.turns(2)]
    assert (turns, len(codex.files())) == ([("max-tokens", 1, False), ("completed", 1, True)], 2)

    process = codex.start([codex.usage_limit(after(1800))], wrapper=codex.job())
    until(lambda: any("The work goes on then" in line for line in process.stderr), "the wait")
    until(lambda: not psutil.Process(process.pid).children(), "Codex's exit")
    process.terminate()
    assert finish(process).returncode == 1
    assert (sidecar.turns(3)[2]["reason"], sidecar.turns(3)[2]["failure"]) == ("error", "RATE_LIMIT")


def test_the_terminal_is_continued_after_a_cut_off_and_left_alone_once_a_person_takes_over(codex):
    sidecar = guard(codex)
    codex.fail_fast()
    terminal = codex.terminal()
    codex.model.script([Step("Half", cut=True), codex.usage_limit(after(1800)), Step("as you say")])
    terminal.type("first prompt")
    until(lambda: states(sidecar) == ["resuming"], "the wait")

    terminal.type("do something else")
    terminal.wait_for("as you say")
    turns = [(turn["reason"], turn["prompt"]) for turn in sidecar.turns(3)]
    assert turns == [("max-tokens", 1), ("error", 1), ("completed", 2)]

    for number, end_wait in enumerate((lambda: sidecar.cli("stop", "--all"), lambda: terminal.tmux("kill-server")), 4):
        codex.model.script([Step(status=500), Step("never")])
        terminal.type(f"prompt {number}")
        until(lambda: states(sidecar) == ["resuming"], "the wait")
        end_wait()
        assert (sidecar.turns(number)[-1]["resumes"], codex.model.left()) == (0, 1)
    waits = [each["status"] for each in sidecar.decisions() if each["command"] == "retry"]
    assert waits == ["cancelled"] * 3


@pytest.mark.parametrize(
    ("message", "info", "code", "named"),
    [
        ("You've hit your usage limit. Try again at 1:10 PM.", "usage_limit_exceeded", "RATE_LIMIT", (2, 13, 11)),
        ("usage limit, try again at Jan 3rd, 2027 1:47 AM", "usage_limit_exceeded", "RATE_LIMIT", (3, 1, 48)),
        ("usage limit, try again at Feb 31st, 2027 1:47 AM", "usage_limit_exceeded", "RATE_LIMIT", None),
        ("Quota exceeded. Check your plan and billing details.", "usage_limit_exceeded", "QUOTA", None),
        ("", {"http_connection_failed": {"http_status_code": 503}}, "SERVER", None),
        ("unexpected status 401 Unauthorized", "other", "AUTH", None),
        ("stream disconnected before completion", "other", "STREAM_CLOSED", None),
        ("something new", None, "UNKNOWN", None),
    ],
)
def test_a_failure_is_judged_by_its_kind_and_its_words(message, info, code, named):
    failure = failure_of(message, info, round(time.mktime((2027, 1, 2, 12, 0, 0, 0, 0, -1)) * 1000), 0)
    assert (failure.code, failure.retry_at) == (
        code,
        time.mktime((2027, 1, *named, 0, 0, 0, -1)) * 1000 if named else 0,
    )


@pytest.mark.parametrize(
    ("given", "resumed"),
    [
        ("-m m exec --json fix -o out -i a.png", "-m m exec --json -o out resume"),
        ("e --skip-git-repo-check resume --last -c a=b more", "exec --skip-git-repo-check -c a=b resume"),
        ("exec -- --prompt", "exec resume"),
        ("exec review", None),
        ("review", None),
        ("fix", None),
    ],
)
def test_a_run_is_resumed_with_its_options_and_without_its_prompt(given, resumed):
    assert resume_arguments(given.split()) == (resumed and resumed.split())
