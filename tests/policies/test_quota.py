"""Usage windows and `[quota]`, through the engine and a real store."""

import pytest

from policies.facts import DAY_MS, HOUR_MS
from policies.windows import Reading, follow
from sidecar.protocol import wire

HOLDS = {"harness": "claude-code"}
QUOTA = "[quota]\nmax_five_hour_percent = 80\nmax_week_percent = 90"
MODEL = "deepseek-v4-flash"


def five_hours(rig, used, left=2 * HOUR_MS):
    return Reading(5 * HOUR_MS, used, rig.now + left)


def week(rig, used, left=3 * DAY_MS, limit=""):
    return Reading(7 * DAY_MS, used, rig.now + left, limit)


def reply(session, *readings, **fields):
    assert session.step().command == "allow"
    session.send(wire.Windows, readings=list(readings), **fields)
    return session


def asks(session, model=MODEL, **fields):
    return session.send(wire.Step, model=model, **fields)


def test_work_is_held_from_the_cap_until_the_reset_across_a_restart_with_one_alert(rig):
    rig.configure(f'timezone = "Europe/Berlin"\n{QUOTA}')
    session = reply(reply(rig.session(**HOLDS), five_hours(rig, 79.9)), five_hours(rig, 80))

    held = asks(session)
    assert (held.command, "80% of the five-hour window" in held.text, "05:00 CET" in held.text) == ("hold", True, True)
    rig.restart()
    rig.now += 2 * HOUR_MS - 1
    assert asks(session).command == "hold"
    rig.now += 1
    assert asks(session).command == "allow"
    assert len(rig.decisions("alert")) == 1


def test_a_stop_names_the_window_that_resets_last_and_no_cap_is_set_by_default(rig):
    session = reply(rig.session(**HOLDS), five_hours(rig, 100), week(rig, 95))
    assert asks(session).command == "allow"
    rig.configure(f'{QUOTA}\nat_cap = "stop"')
    stop = asks(session)
    assert (stop.command, "weekly" in stop.text, "Sat 02:00 UTC" in stop.text) == ("stop", True, True)
    assert ("sidecar allow" in stop.remedy, "sidecar allow" in stop.text) == (True, False)


@pytest.mark.parametrize(
    ("length", "used", "left"),
    [
        (5 * HOUR_MS, 8500, HOUR_MS),
        (5 * HOUR_MS, 85, -1),
        (5 * HOUR_MS, 85, 400 * DAY_MS),
        (0, 85, HOUR_MS),
        (HOUR_MS, 85, HOUR_MS),
    ],
)
def test_a_reading_that_cannot_be_true_or_is_of_another_window_holds_nothing(rig, length, used, left):
    rig.configure(QUOTA)
    assert asks(reply(rig.session(**HOLDS), Reading(length, used, rig.now + left))).command == "allow"


def test_a_reading_binds_other_sessions_only_while_it_is_fresh_and_may_be_theirs(rig):
    rig.configure(QUOTA)
    with_a_key = reply(rig.session("key", **HOLDS))
    first = reply(rig.session("first", **HOLDS), week(rig, 95))
    second = rig.session("second", **HOLDS)

    assert asks(second).command == "hold"
    assert asks(with_a_key).command == "allow"
    assert asks(rig.session("local", **HOLDS), provider="ollama").command == "allow"
    assert asks(rig.session("other", harness="codex")).command == "allow"
    assert asks(rig.session("away", host="laptop", **HOLDS)).command == "allow"
    rig.now += HOUR_MS
    assert (asks(first).command, asks(second).command) == ("hold", "allow")
    reply(second, week(rig, 12))  # a larger plan
    assert asks(first).command == "allow"


def test_a_model_s_own_week_binds_no_other_model(rig):
    rig.configure(QUOTA)
    session = reply(rig.session(**HOLDS), week(rig, 40), week(rig, 99, limit="big"))
    assert (asks(session).command, asks(session, "another").command) == ("hold", "allow")


def test_each_turn_gets_the_rise_that_its_replies_brought_and_not_what_was_used_in_between(rig):
    first, second = rig.session("a", **HOLDS), rig.session("b", **HOLDS)
    for session, used in ((first, 40), (first, 42), (second, 45), (first, 44), (second, 45.5)):
        reply(session, week(rig, used))
    first.end(), second.end()
    rig.now += HOUR_MS
    reply(reply(first.prompt(), week(rig, 60, 3 * DAY_MS - HOUR_MS)), week(rig, 61, 3 * DAY_MS - HOUR_MS)).end()
    reply(second.prompt()).end()

    assert [turn.week_percent for turn in rig.turns()] == [2, 3.5, 1, None]


def test_paid_overage_is_alerted_once_in_a_window(rig):
    session = rig.session(**HOLDS)
    for _ in range(2):
        reply(reply(session, five_hours(rig, 100), overage=True), five_hours(rig, 101), overage=True)
        rig.now += 2 * HOUR_MS
    assert [text.startswith("Paid overage") for _, text, _ in rig.decisions("alert")] == [True, True]


def test_the_pace_is_that_of_the_last_hour_and_fades_when_work_ends():
    window = None
    for minute in range(0, 121, 10):
        used = 10 + max(0, minute - 60) / 2
        window, _ = follow(window, Reading(5 * HOUR_MS, used, 5 * HOUR_MS), minute * 60_000, "", "")

    assert window.runs_out_at(2 * HOUR_MS) == 4 * HOUR_MS
    assert window.runs_out_at(2 * HOUR_MS + 40 * 60_000) is None
