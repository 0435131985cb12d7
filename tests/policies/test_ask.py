"""`[budget] action = "ask"`, through the engine."""

import pytest
from msgspec.structs import replace

from sidecar.demo.tools import bash, write
from sidecar.host.clients.notes import COMMAND

ASKING = '[budget]\naction = "ask"\nmax_files = 1\n'
CANNOT_ASK = ["deny", "notice", "stop", "step"]


def at_the_limit(rig, toml=ASKING, abilities=(*CANNOT_ASK, "ask", "command"), **declared):
    rig.configure(toml)
    session = rig.session(abilities=list(abilities), **declared)
    session.call(write("a"))
    return session


def answering(session, use, answer):
    """Returns the question that the person is asked, and the verdict on their answer."""
    question = session.question(use)
    return [session.rig.send(replace(question, answer=each))[0] for each in ("", answer)]


def test_consent_grants_one_more_budget_and_outlasts_a_restart(rig):
    session = at_the_limit(rig)
    question = session.question(write("b"))
    [asked] = rig.send(question)
    rig.restart()
    [verdict] = rig.send(replace(question, answer="allow"))

    assert (asked.command, verdict.command) == ("ask", "allow")
    assert asked.text == (
        "Change budget exceeded at b: files would reach 2/1. So far: 1 change to 1 file. "
        "Allow 1 more file and 24 more changes?"
    )
    rig.send(replace(question, answer="allow"))
    assert len(rig.decisions("grant")) == 1
    assert session.ask(write("c")).command == "ask"


def test_the_offer_admits_a_call_that_is_larger_than_a_budget(rig):
    asked, verdict = answering(at_the_limit(rig), bash("touch b c d e f"), "allow")
    assert "Allow 5 more files" in asked.text
    assert verdict.command == "allow"


@pytest.mark.parametrize(
    ("answer", "advice", "remedy"),
    [("deny", "said no", "type `/sidecar allow` here"), ("nobody", "and wait", "run `sidecar allow root`")],
)
def test_after_a_no_the_person_is_not_asked_again_until_the_next_prompt(rig, answer, advice, remedy):
    session = at_the_limit(rig)
    _, verdict = answering(session, write("b"), answer)
    assert (verdict.command, advice in verdict.text, remedy in verdict.remedy) == ("deny", True, True)
    assert session.call(write("c")).command == "deny"
    session.end().prompt().call(write("d"))
    assert session.ask(write("e")).command == "ask"


def test_stop_ends_the_prompt_in_the_person_s_name(rig):
    session = at_the_limit(rig)
    assert answering(session, write("b"), "stop")[1].command == "stop"
    assert session.step().command == "stop"
    assert [policy for policy, _, _ in rig.decisions("stop")] == ["person"]


def test_an_answer_to_no_question_grants_nothing(rig):
    assert at_the_limit(rig).ask(write("b"), answer="allow").command == "ask"


def test_asking_again_is_no_loop(rig):
    session = at_the_limit(rig)
    question = session.question(write("b"))
    assert {rig.send(question)[0].command for _ in range(30)} == {"ask"}
    assert rig.send(replace(question, answer="allow"))[0].command == "allow"
    assert rig.decisions("deny") == []


@pytest.mark.parametrize("how", [{"abilities": CANNOT_ASK}, {"job": "nightly"}])
def test_where_nobody_can_be_asked_it_denies(rig, how):
    denial = at_the_limit(rig, **how).call(write("b"))
    assert (denial.command, "This call did not run" in denial.text) == ("deny", True)


def test_observing_asks_nobody(rig):
    assert at_the_limit(rig, f'mode = "observe"\n{ASKING}').call(write("b")).command == "allow"
    assert [status for _, _, status in rig.decisions("deny")] == ["observed"]


@pytest.mark.parametrize(
    ("prompt", "is_command"),
    [
        ("sidecar", True),
        ("sidecar allow --files 30", True),
        ("sidecar undo src/a.py --yes", True),
        ("sidecar stop working?", False),
        ("sidecar diff shows nothing, fix it", False),
        ("sidecar allow\nand go on", False),
        ("run sidecar status", False),
    ],
)
def test_prose_about_a_command_is_no_command(prompt, is_command):
    assert bool(COMMAND.fullmatch(prompt)) == is_command
