"""Which alerts a night's work raises, and that the way on that each names is true."""

import pytest

from sidecar.demo.tools import read, write
from sidecar.protocol import wire
from tests.policies.test_resume import RESUMES, fail

NOTIFY = '[notify]\nurls = ["json://127.0.0.1:1"]\n'


@pytest.fixture
def alerts(rig):
    rig.configure(NOTIFY)
    return lambda column="topic": [row[0] for row in rig.db.execute(f"SELECT {column} FROM alerts ORDER BY id")]


def until_stopped(session):
    while session.step().command != "stop":
        session.call(read("gone"), "error", "no such file")
    return session.end("stopped")


def test_work_is_undone_until_the_denied_change_itself_is_made(rig, alerts):
    rig.configure(f"{NOTIFY}[budget]\nmax_files = 1")
    session = rig.session()
    assert [session.call(write(name)).denied for name in "abcca"] == [False, True, True, True, False]
    session.end()
    assert alerts("text") == ["A turn ended with work undone: the change budget denied 2 changes to 2 files."]
    assert "`sidecar allow root --files 2 --mutations 2`" in alerts("remedy")[0]

    assert [session.prompt().call(write("a")).denied, session.call(write("b")).denied] == [False, True]
    rig.configure(f"{NOTIFY}[budget]\nmax_files = 2")
    assert not session.call(write("b")).denied
    session.end()
    assert alerts() == ["budget"]


@pytest.mark.parametrize(("on", "topics"), [("", ["budget", "stop"]), ('on = ["stop"]', ["stop"])])
def test_a_budget_denial_in_one_round_does_not_hide_the_stop_of_the_goal(rig, alerts, on, topics):
    rig.configure(f"{NOTIFY}{on}\n[budget]\nmax_bytes = 1")
    session = rig.session()
    while session.step().command != "stop":
        session.call(write("a", "too long"))
        session.end().prompt("goal")
    session.end("stopped")
    assert alerts() == topics


def test_stopped_subagents_send_one_alert_and_do_not_hide_the_stop_of_their_parent(rig, alerts):
    root = rig.session()
    for name in ("one", "two"):
        until_stopped(rig.session(name, parent="root"))
    until_stopped(root)
    assert (alerts(), alerts("session")) == (["stop", "stop"], ["one", "root"])


def test_a_harness_that_dies_in_mid_turn_is_one_failed_turn(rig, alerts):
    rig.session(), rig.session("child", parent="root"), rig.session("idle").end()
    rig.send(gone=["sidecar/bridge"])
    assert alerts() == ["failed"]
    assert "went away in mid-turn" in alerts("text")[0]


def test_a_reply_that_stays_cut_off_is_alerted(rig, alerts):
    session = rig.session()
    assert [session.cut_off(f"part {n}").command for n in range(4)] == ["followup"] * 3 + ["allow"]
    assert alerts() == ["stop"]


@pytest.mark.parametrize(
    ("declared", "failure", "remedy"),
    [
        ({}, "SERVER", "To go on, send the session a new message."),
        ({}, "QUOTA", "To go on, top up the balance and send the session a new message."),
        ({"job": "j"}, "AUTH", "To go on, mend the API key and run the job again."),
    ],
)
def test_a_failed_turn_names_its_cure(rig, alerts, declared, failure, remedy):
    rig.session(**declared).send(wire.TurnEnd, reason="error", failure=failure)
    assert alerts("remedy") == [remedy]


def test_a_provider_that_flaps_under_many_subagents_sends_one_alert(rig, alerts):
    sessions = [rig.session(**RESUMES), *(rig.session(f"child{n}", parent="root", **RESUMES) for n in range(5))]
    for _ in range(20):
        assert all(0 < fail(session).delay_ms <= 15_000 for session in sessions)
        for session in sessions:
            session.step(ms=10_000)
    assert alerts() == ["resumed"]

    rig.now += 3_600_000
    fail(sessions[0])
    sessions[0].step()
    assert alerts() == ["resumed"] * 2
