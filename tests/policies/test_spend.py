from decimal import Decimal

import pytest

from sidecar.demo.tools import read
from sidecar.protocol import wire
from tests.support.rig import millis

PRICE = "[prices.models.cent]\ninput = 10000\noutput = 0\n"
"""A token costs a cent."""


def cap(rig, key, usd, top=""):
    rig.configure(f"{top}\n{PRICE}[spend]\nmax_usd_per_{key} = {usd}")


def spend(session, cents):
    return session.step(model="cent", input=cents)


def stopped(session):
    return spend(session, 0).command == "stop"


def test_170_small_reads_end_at_a_prompt_cap_after_one_notice(rig):
    cap(rig, "prompt", 1)
    session, notices = rig.session(), []
    for n in range(170):
        step = session.step(model="cent", input=1, text_chars=20)
        if step.command == "stop":
            break
        call = session.call(read(f"f{n}"))
        notices += step.notices + call.notices
        assert not call.denied
    assert n == 100
    assert notices == [
        "Spend cap nearly reached: about $0.80 of $1.00 spent by this prompt (max_usd_per_prompt). "
        "Wrap up: finish this step and report what remains."
    ]
    assert step.text == (
        "Stopped by dsh-sidecar: spend cap reached, about $1.00 of $1.00 spent by this prompt (max_usd_per_prompt). To "
        "go on, send a new message."
    )
    assert step.remedy.endswith("raise the limit with `sidecar config set spend.max_usd_per_prompt 2`.")
    assert not stopped(session.end("stopped").prompt())


def test_a_goals_next_round_does_not_refill_a_cap(rig):
    cap(rig, "prompt", 1)
    session = rig.session()
    spend(session, 100)
    assert stopped(session.end().prompt("goal"))


def test_a_session_cap_covers_its_subagents_and_later_prompts(rig):
    cap(rig, "session", 1)
    root = rig.session()
    spend(rig.session("child", parent="root"), 100)
    rig.restart()
    assert stopped(root.end().prompt())
    assert not stopped(rig.session("other"))


def test_of_fifty_sessions_under_a_project_day_the_21st_is_refused_with_one_alert(rig):
    cap(rig, "project_day", 20)
    answers = [spend(rig.session(f"s{n}"), 100).command for n in range(50)]
    assert answers == ["allow"] * 20 + ["stop"] * 30
    assert [text.partition(":")[0] for _, text, _ in rig.decisions("alert")] == [
        "Spend cap nearly reached",
        "Spend cap reached",
    ]
    assert not stopped(rig.session("elsewhere", workspace="/other"))
    assert stopped(rig.session("child", parent="s0", workspace="/other"))


def test_a_cap_set_at_noon_knows_of_the_morning_and_raising_it_acts_at_once(rig):
    rig.configure(PRICE)
    session = rig.session()
    spend(session, 300)
    cap(rig, "day", 3)
    assert stopped(session) and stopped(rig.session("other", host="another-host"))
    cap(rig, "day", 3.01)
    assert not stopped(session)


@pytest.mark.parametrize(
    ("key", "spent_at", "last", "renewed"),
    [
        ("day", "2026-01-25T04:08Z", "2026-01-25T07:59:59Z", "2026-01-25T08:00Z"),
        ("day", "2026-03-08T08:00Z", "2026-03-09T06:59:59Z", "2026-03-09T07:00Z"),
        ("day", "2026-11-01T07:00Z", "2026-11-02T07:59:59Z", "2026-11-02T08:00Z"),
        ("month", "2026-01-01T08:00Z", "2026-02-01T07:59:59Z", "2026-02-01T08:00Z"),
    ],
)
def test_days_and_months_follow_the_time_zone(rig, key, spent_at, last, renewed):
    cap(rig, key, 1, 'timezone = "America/Los_Angeles"')
    rig.now = millis(spent_at)
    session = rig.session()
    spend(session, 100)
    rig.now = millis(last)
    assert stopped(session)
    rig.now = millis(renewed)
    assert not stopped(session)


def test_money_adds_up_exactly(rig):
    cap(rig, "day", 1)
    session = rig.session()
    assert [spend(session, 10).command for _ in range(11)] == ["allow"] * 10 + ["stop"]
    assert session.end() and rig.turns()[0].cost_usd == Decimal(1)


def test_a_model_with_no_price_is_capped_at_an_estimate_that_is_marked(rig):
    cap(rig, "day", 1)
    session = rig.session()
    session.step(model="home-made", input=100_000)
    assert stopped(session)
    session.end()
    assert (rig.turns()[0].cost_usd, rig.turns()[0].estimated) == (Decimal("1.5"), True)
    for command in ("alert", "stop"):
        assert "$1.50 of $1.00 spent by all sessions today, in part estimated" in rig.decisions(command)[0][1]


def test_an_unknown_model_that_is_not_to_be_estimated_is_warned_of_once_under_a_cap(rig):
    rig.configure('[spend]\nmax_usd_per_day = 1\nunpriced = "alert"')
    session = rig.session()
    for _ in range(3):
        session.step(model="home-made", input=10)
    session.end()
    assert rig.turns()[0].cost_usd is None
    assert [text for _, text, _ in rig.decisions("alert")] == [
        "max_usd_per_day cannot count home-made: its price is unknown. Add it under [prices.models]."
    ]


def test_a_compaction_counts_against_a_cap(rig):
    cap(rig, "session", 1)
    session = rig.session()
    session.send(wire.ModelDone, model="cent", purpose="compaction", input=100)
    assert stopped(session)
