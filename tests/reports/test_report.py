from decimal import Decimal

import pytest

from policies.facts import DAY_MS, HOUR_MS
from sidecar.demo.tools import bash
from tests.support.rig import millis

DOLLAR_MODEL = "[prices.models]\ndollar = { input = 1, output = 1 }"


def spend(session, dollars):
    return session.step(model="dollar", input=round(dollars * 1_000_000))


def days(desk, *flags):
    return {line["day"]: line["turns"] for line in desk.json("report", *flags, type="day")}


def caps(desk, *flags):
    lines = desk.json("report", *flags, type="cap")
    return [(c["cap"].removeprefix("max_usd_per_"), c["session"] or c["project"], c["spentUsd"]) for c in lines]


def test_days_and_projects_add_up_to_the_total_without_float_error(desk):
    for n in range(3):
        figures = {"total_ms": 40 * 60_000, "model_ms": 1000, "blocked": n, "cost_usd": Decimal("0.1")}
        desk.record(turn=n, at=desk.rig.now - n // 2 * DAY_MS, project=f"/p{n % 2}", **figures)

    [total] = desk.json("report", type="total")
    assert (total["turns"], total["blocked"], total["costUsd"]) == (3, 3, 0.3)
    assert days(desk) == {"2026-12-01": 1, "2026-12-02": 2}
    assert [(p["project"], p["costUsd"]) for p in desk.json("report", type="project")] == [("/p0", 0.2), ("/p1", 0.1)]
    assert "Total 3 2h0m 3.0s 0ms 0 3 0 $0.30" in desk.text("report")
    assert "Cost is an estimate" in desk.text("report")


def test_it_covers_30_days_and_says_so_unless_asked_for_more(desk):
    desk.record("old", at=millis("2026-11-02T23:59Z"))
    desk.record("new", at=millis("2026-11-03T00:00Z"))

    assert "Report: since 2026-11-03 00:00 (UTC)" in desk.text("report")
    assert list(days(desk)) == ["2026-11-03"]
    assert list(days(desk, "--all")) == ["2026-11-02", "2026-11-03"]
    assert list(days(desk, "--session", "old")) == ["2026-11-02"]


def test_an_estimated_price_is_marked_in_turns_sums_and_caps(desk):
    desk.configure("[spend]\nmax_usd_per_day = 10")
    session = desk.rig.session()
    session.step(model="home-made", input=100_000)
    session.end()

    assert "~$1.50 root in repo; in part estimated" in desk.text("turns")
    assert "~$1.50 $10.00 15%" in desk.text("report") and "Sums marked ~ hold estimates" in desk.text("report")
    assert (
        desk.json("report", type="total")[0]["estimatedTurns"] == desk.json("report", type="cap")[0]["estimated"] == 1
    )


def test_an_unknown_cost_is_never_summed_as_zero(desk):
    desk.configure(f'[spend]\nmax_usd_per_day = 10\nunpriced = "alert"\n{DOLLAR_MODEL}')
    session = desk.rig.session()
    session.step(model="home-made", input=100)
    session.end()
    assert "100 unknown" in desk.text("report")

    spend(session.prompt(), 2)
    session.end()
    text, [total] = desk.text("report"), desk.json("report", type="total")
    assert "2.0M $2.00+?" in text
    assert "The cost of 1 turn (of home-made) is unknown" in text
    assert "$2.00+? $10.00 20%" in text
    assert (total["costUsd"], total["knownCostUsd"], total["unpricedTurns"]) == (None, 2, 1)


def test_the_slowest_tools_are_ranked_and_a_shortened_list_says_so(desk):
    desk.record(turn=1, slowest=("bash 2m5s", "my tool 1.2s", "read 340ms"))
    desk.record(turn=2, slowest=("bash 59.9s", "read 2.0s", "torn"))
    for n in range(9):
        desk.record(turn=3 + n, slowest=(f"tool{n} 1ms",))

    ranked = [(line["tool"], line["longestMs"], line["turn"]) for line in desk.json("report", type="tool")]
    assert ranked[:3] == [("bash", 125_000, 1), ("read", 2000, 2), ("my tool", 1200, 1)]
    assert len(ranked) == 12
    assert "And 2 more, which --json lists." in desk.text("report")


def test_each_cap_shows_what_is_used_with_subagents_and_running_turns(desk):
    limits = "\n".join(f"max_usd_per_{cap} = 20" for cap in ("prompt", "session", "project_day", "day", "month"))
    desk.configure(f"[spend]\n{limits}\n{DOLLAR_MODEL}")
    assert [spent for _, _, spent in caps(desk)] == [0] * 5
    spend(desk.rig.session("earlier", workspace="/old"), 8)
    desk.rig.now += DAY_MS
    root = desk.rig.session()
    spend(root, 1)
    spend(root.end().prompt(), 2)
    spend(desk.rig.session("child", parent="root"), 4)
    spend(desk.rig.session("other", workspace="/else"), 0.5)

    assert caps(desk) == [
        *(("prompt", "root", 6), ("prompt", "other", 0.5), ("session", "root", 7), ("session", "other", 0.5)),
        *(("project_day", "/repo", 7), ("project_day", "/else", 0.5), ("day", None, 7.5), ("month", None, 15.5)),
    ]
    assert [spent for _, _, spent in caps(desk, "--project", "/else")] == [0.5, 0.5, 0.5, 7.5, 15.5]
    assert caps(desk, "--session", "earlier")[1] == ("session", "earlier", 8)
    assert "max_usd_per_month 2026-12 $15.50 $20.00 77%" in desk.text("report")


@pytest.mark.parametrize("viewed", ["2026-12-05T12:00Z", "2026-12-07T02:00Z"])
def test_a_call_keeps_the_price_of_its_time_whenever_it_is_viewed(desk, viewed):
    for day in ("2026-12-02", "2026-12-05"):
        desk.rig.now = millis(f"{day}T02:00Z")
        session = desk.rig.session(day)
        session.step(input=10_000, cache_read=90_000, output=2000)
        session.end()
    desk.rig.now = millis(viewed)
    desk.configure("[prices.models]\ndeepseek-v4-flash = { input = 9, output = 9 }")

    assert [turn["costUsd"] for turn in desk.json("turns")] == [0.00594, 0.00297]
    assert [day["costUsd"] for day in desk.json("report", type="day")] == [0.00594, 0.00297]


def test_a_turn_at_0408_utc_belongs_to_the_day_before_in_los_angeles_in_reports_and_caps(desk):
    desk.configure(f'timezone = "America/Los_Angeles"\n[spend]\nmax_usd_per_day = 1\n{DOLLAR_MODEL}')
    desk.rig.now = millis("2027-01-25T04:08Z")
    session = desk.rig.session()
    spend(session, 1)
    assert session.step().command == "stop"
    session.end()

    assert days(desk) == {"2027-01-24": 1}
    assert "max_usd_per_day 2027-01-24 $1.00 $1.00 100%" in desk.text("report")
    for command in ("turns", "decisions"):
        assert "Sunday 2027-01-24 (America/Los_Angeles)" in desk.text(command)
    desk.rig.now = millis("2027-01-25T08:00Z")
    assert "max_usd_per_day 2027-01-25 $0.00 $1.00 0%" in desk.text("report")
    assert session.prompt().step().command == "allow"


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("America/Los_Angeles", "2026-03-08", 23),
        ("America/Los_Angeles", "2026-11-01", 25),
        ("America/Santiago", "2026-09-06", 23),  # this day has no midnight
        ("America/Havana", "2026-11-01", 25),  # and this one has two
    ],
)
def test_a_day_on_which_the_clocks_change_has_23_or_25_hours(desk, zone, day, hours):
    desk.configure(f'timezone = "{zone}"')
    for hour in range(-24, 48):
        desk.record(turn=hour + 24, at=millis(f"{day}T00:00Z") + hour * HOUR_MS)

    assert days(desk, "--all")[day] == hours
    assert days(desk, "--since", day, "--until", day) == {day: hours}
    assert desk.run("turns", "--since", day, "--until", day, "--all").out.count(zone) == 1


def test_a_meter_that_is_off_is_pointed_out(desk):
    desk.configure("[meter]\nenabled = false")
    session = desk.rig.session()
    session.call(bash("ls"))
    session.end()

    assert "The meter is off" in desk.text("report")
