import sys

import pytest
from msgspec import Struct
from structlog.testing import capture_logs

from policies.commands import Deny, Followup, Stop
from policies.events import CutOff, ToolCall
from policies.policy import Policy, Table
from sidecar.demo.tools import read, write
from sidecar.engine import worker
from tests.support.rig import Rig

ONE_FILE = "[budget]\nmax_files = 1\n"


class Count(Struct, frozen=True):
    calls: int = 0


@pytest.fixture
def with_policy(tmp_path):
    rigs = []

    def make(decide, toml=ONE_FILE, events=(ToolCall,)):
        rigs.append(Rig(tmp_path / "db", toml, [Policy("extra", decide, Table, Count, events)]))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def overrun(monkeypatch):
    """Moves the engine's clock, as a policy that computes for long would."""
    clock = [1000.0]
    monkeypatch.setattr(worker, "monotonic", lambda: clock[0])
    return lambda seconds=0.101: clock.append(clock.pop() + seconds)


def counting(misbehave):
    """Denies `probe` with the number of calls that it has counted, and misbehaves on the file `bad`."""

    def decide(settings, state, event):
        if event.text.get("file_path") == "bad":
            return misbehave() or (Count(99), (Deny("late words"),))
        return Count(state.calls + 1), (Deny(f"{state.calls} calls"),) if event.call.tool == "probe" else ()

    return decide


@pytest.mark.parametrize(
    "misbehave",
    [lambda: 1 / 0, sys.exit, lambda: "nonsense", lambda: (Count(), (Deny(" "),)), lambda: (Count(), (Followup("x"),))],
    ids=["raises", "exits", "returns nonsense", "denies without a reason", "answers another question"],
)
def test_a_policy_that_fails_is_left_out_with_its_state_intact(with_policy, misbehave):
    session = with_policy(counting(misbehave)).session()
    session.call(write("a"))
    with capture_logs() as logs:
        answer = session.call(write("bad"))
    assert answer.text.startswith("Change budget exceeded") and "\n" not in answer.text
    assert [(log["event"], log["policy"], log["session"]) for log in logs] == [("policy_failed", "extra", "root")]
    assert session.call(("probe", {})).text == "1 calls"


def test_a_policy_that_returns_late_is_left_out_with_its_state_intact(with_policy, overrun):
    session = with_policy(counting(overrun)).session()
    session.call(write("a"))
    with capture_logs() as logs:
        answer = session.call(write("bad"))
    assert "files would reach 2/1" in answer.text and "late words" not in answer.text
    assert [(log["event"], log["policy"], log["ms"]) for log in logs] == [("policy_late", "extra", 101)]
    assert session.call(("probe", {})).text == "1 calls"


def test_a_policy_that_keeps_overrunning_is_suspended_for_a_while(with_policy, overrun):
    rig = with_policy(counting(overrun))
    session = rig.session()
    with capture_logs() as logs:
        for _ in range(4):
            session.call(read("bad"))
    assert [log["event"] for log in logs] == ["policy_late"] * 3 + ["policy_suspended"]
    assert not session.call(("probe", {})).denied
    overrun(worker.SUSPENSION_S)
    assert session.call(("probe", {})).denied


def test_on_failure_stands_in_for_a_policy_that_failed(with_policy):
    session = with_policy(lambda *_: 1 / 0, '[bridge]\non_failure = "deny"').session()
    assert "The extra policy of dsh-sidecar could not judge this call" in session.call(read("a")).text
    assert not session.call(("todo_write", {})).denied


def test_stop_beats_deny_and_all_reasons_are_given(with_policy):
    rig = with_policy(lambda _, state, event: (state, (Stop("Enough."),) * (event.text["file_path"] == "b")))
    session = rig.session()
    session.call(write("a"))
    answer = session.call(write("b"))
    assert answer.command == "stop"
    assert answer.text.startswith("Change budget exceeded") and answer.text.endswith("\nEnough.")


def test_a_stop_forbids_a_followup(with_policy):
    rig = with_policy(lambda _, state, event: (state, (Stop("Enough."),)), events=(CutOff,))
    assert rig.session().cut_off().command == "stop"
    assert rig.decisions("followup") == [("continue", "continue", "overruled")]


def test_a_call_that_another_policy_denied_is_charged_to_nobody(with_policy):
    rig = with_policy(lambda _, state, event: (state, (Deny("No."),) * (event.text["file_path"] == "a")))
    session = rig.session()
    assert session.call(write("a")).denied
    assert not session.call(write("b")).denied
    session.end()
    assert [(turn.denials, turn.errors) for turn in rig.turns()] == [({"extra": 1}, 0)]


def test_two_hosts_with_one_session_id_share_no_state(rig):
    rig.configure(ONE_FILE)
    rig.session(host="one").call(write("a"))
    assert not rig.session(host="two").call(write("b")).denied
