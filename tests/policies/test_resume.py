import pytest

from policies.facts import Facts, Night
from sidecar.protocol import wire

RESUMES = {"abilities": ["deny", "notice", "stop", "followup", "step", "retry"]}


def fail(session, code="SERVER", **more):
    session.step(finish="error")
    answer = session.send(wire.ModelError, code=code, **more)
    if answer.command == "retry":
        session.rig.now += answer.delay_ms
        session.send(wire.Applied, command="retry", decisions=[], status="applied")
    return answer


def test_the_waits_double_with_jitter_up_to_the_longest_and_end_at_the_limit_across_restarts(rig):
    session, began, waits = rig.session(**RESUMES), rig.now, []
    while (answer := fail(session, status=503)).command == "retry":
        waits.append(answer.delay_ms)
        rig.restart()

    for wait, full in zip(waits, [15_000, 30_000, 60_000, 120_000, 240_000, 300_000, 300_000], strict=False):
        assert 0.8 * full <= wait <= full
    assert len(set(waits[5:])) > 1
    assert rig.now - began == 3_600_000
    session.send(wire.TurnEnd, reason="error", failure="SERVER")
    assert [(turn.failure, turn.resumes) for turn in rig.turns()] == [("SERVER", len(waits))]


@pytest.mark.parametrize(
    ("code", "status", "command"),
    [
        ("RATE_LIMIT", 429, "retry"),
        ("TIMEOUT", 0, "retry"),
        ("TRANSPORT", 0, "retry"),
        ("STREAM_CLOSED", 0, "retry"),
        ("HTTP_529", 529, "retry"),
        ("AUTH", 401, "allow"),
        ("QUOTA", 429, "allow"),
        ("INVALID_REQUEST", 400, "allow"),
        ("HTTP_404", 404, "allow"),
    ],
)
def test_only_a_passing_fault_is_tried_again(rig, code, status, command):
    assert fail(rig.session(**RESUMES), code, status=status).command == command


def test_retry_after_is_honoured_and_one_past_the_limit_names_the_time(rig):
    session = rig.session(**RESUMES)
    assert fail(session, "RATE_LIMIT", retry_after_ms=120_000).delay_ms == 120_000
    stop = fail(session, "RATE_LIMIT", retry_after_ms=7_200_000)
    assert (stop.command, "2h0m, until 04:02 UTC" in stop.text) == ("stop", True)


def test_a_named_time_is_waited_for_within_a_night_and_a_fault_after_waking_is_a_new_one(rig):
    session = rig.session(**RESUMES)
    assert fail(session, "RATE_LIMIT", retry_after_ms=7_200_000, resumes_itself=True).command == "allow"
    rig.engine.around.facts = Facts(night=Night(rig.now, rig.now + 3 * 3_600_000))

    wait = fail(session, "RATE_LIMIT", retry_after_ms=7_200_000)
    assert (wait.delay_ms, "until 04:00 UTC" in wait.text) == (7_200_000, True)
    assert fail(session, "QUOTA", retry_after_ms=1000).command == "allow"
    rig.now += 5 * 3_600_000
    assert 12_000 <= fail(session, "TRANSPORT").delay_ms <= 15_000


def test_a_step_that_succeeds_starts_the_waits_afresh(rig):
    session = rig.session(**RESUMES)
    for _ in range(3):
        fail(session)
    session.step()
    assert fail(session).delay_ms <= 15_000


def test_it_can_be_switched_off_and_a_bridge_that_cannot_retry_is_not_told_to(rig):
    assert fail(rig.session("released")).command == "allow"
    rig.configure("[resume]\nenabled = false")
    assert fail(rig.session(**RESUMES)).command == "allow"
