from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from policies.record import ModelUse, Tokens
from sidecar.days import now_ms, start_of
from sidecar.errors import SidecarError


def text(desk, arguments, **more):
    return desk.ask("turn_cost", session="s", arguments=arguments, **more)["text"]


def test_turns_give_the_split_the_slowest_tool_denials_by_guard_and_one_line_of_advice(desk):
    desk.turn(1, total_ms=1)
    desk.turn(2, reason="error", errors=1, suggestion="Old advice.")
    desk.turn(
        3,
        total_ms=9100,
        model_ms=2600,
        tool_ms=6300,
        other_ms=200,
        model_calls=3,
        tool_calls=1,
        slowest=("bash 6.2s",),
        blocked=2,
        denials={"retry": 2},
        suggestion="Narrow them.",
        tokens=Tokens(total=1200),
        cost_usd=Decimal("0.012"),
        reason="completed",
    )
    newest, older, advice = text(desk, {"turns": 2, "days": 0}).splitlines()
    assert newest == (
        "Turn 3 (completed): 9.1s = model 2.6s (3 calls) + tools 6.3s (1 call) + idle 200ms; 1,200 tokens; "
        "estimated cost $0.012; slowest tool: bash 6.2s; denied calls: 2 (retry 2)."
    )
    assert "estimated cost unknown; retries: 0; errors: 1" in older
    assert advice == "Advice, from turn 3: Narrow them."


def test_days_are_calendar_days_in_the_timezone_and_unknown_cost_is_not_zero(desk):
    desk.configure('timezone = "Asia/Shanghai"')
    zone = ZoneInfo("Asia/Shanghai")
    day = datetime.now(zone).date() - timedelta(2)
    midnight = start_of(day, zone)
    desk.turn(1, midnight - 1, total_ms=1000)
    desk.turn(2, midnight, total_ms=1000, blocked=2, cost_usd=Decimal("0.5"))
    desk.turn(3, midnight + 1, total_ms=1000, blocked=1)
    desk.turn(4, midnight, host="bob", blocked=100)
    desk.turn(5, start_of(day - timedelta(9), zone), blocked=100)

    assert text(desk, {"days": 7}).splitlines() == [
        "The last 7 days (Asia/Shanghai), all sessions, finished turns: 2 active days; 3 turns in 3.0s; 0 tokens; "
        "estimated cost $0.50, plus 2 turns of unknown cost; denied calls: 3.",
        "Busiest days:",
        f"{day}: 2 turns in 2.0s; 0 tokens; estimated cost $0.50, plus 1 turn of unknown cost; denied calls: 3.",
        f"{day - timedelta(1)}: 1 turn in 1.0s; 0 tokens; estimated cost unknown; denied calls: 0.",
    ]


@pytest.mark.parametrize("arguments", [{}, {"turns": 0, "days": 0}, {"turns": None}])
def test_asking_for_nothing_gives_three_turns(desk, arguments):
    for turn in range(1, 6):
        desk.turn(turn)
    assert [line[:6] for line in text(desk, arguments).splitlines()] == ["Turn 5", "Turn 4", "Turn 3"]


def test_another_hosts_session_reads_as_empty(desk):
    desk.configure('timezone = "UTC"')
    desk.turn(1)
    assert text(desk, {"turns": 1, "days": 1}, host="bob") == (
        "No turn of this session has been recorded.\n\nToday (UTC), all sessions, finished turns: none."
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"turns": 11}, "turns must be a whole number up to 10, not 11"),
        ({"turns": -1}, "not -1"),
        ({"turns": 1.5}, "not 1.5"),
        ({"turns": True}, "not True"),
        ({"days": "7"}, "days must be a whole number up to 365, not '7'"),
        ({"weeks": 1}, "there is no argument 'weeks'"),
        ("3", "must be an object"),
    ],
)
def test_bad_arguments_get_the_cause_and_the_usage(desk, arguments, message):
    with pytest.raises(SidecarError, match=f"{message}.*1 to 10"):
        text(desk, arguments)


def test_with_the_meter_off_it_says_so_and_gives_no_stale_figures(desk):
    desk.turn(1)
    desk.configure("[meter]\nenabled = false")
    with pytest.raises(SidecarError, match=r"\[meter\] is off"):
        text(desk, {})


def test_figures_that_may_be_short_are_estimated_or_lack_a_price_say_so(desk):
    models = (ModelUse("known", cost_usd=Decimal(2)), ModelUse("home-made"))
    desk.turn(1, now_ms(), models=models, incomplete=True, estimated=True, failure="AUTH")

    turns, days = text(desk, {"turns": 1, "days": 2}).split("\n\n")
    assert "estimated cost unknown; its priced models cost $2.00; tokens and cost may be short" in turns
    assert "some tokens or prices are estimated; failed on AUTH" in turns
    assert "$2.00, plus 1 turn of unknown cost (may be short: 1 turn not wholly recorded) (with estimated" in days
