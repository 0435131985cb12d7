from decimal import Decimal

import pytest

from policies.advice import kind_for
from sidecar.demo.tools import bash, read
from sidecar.protocol import wire


def test_overlapping_and_nested_calls_count_their_time_once(rig):
    session = rig.session()
    session.step(ms=300, first_chunk_ms=40, input=1000, output=100, cache_read=500)
    started = rig.now % 10**11
    first, second = session.ask(read("a")), session.ask(bash("make"))
    session.call(read("inner"), nested=True, ms=100)
    session.finish(first, ms=100)
    session.finish(second, ms=6000, started=started + 50)
    session.end()
    [turn] = rig.turns()
    assert (turn.total_ms, turn.model_ms, turn.tool_ms, turn.other_ms) == (6500, 300, 6000, 200)
    assert (turn.model_calls, turn.tool_calls, turn.first_chunk_ms, turn.tokens.total) == (1, 2, 40, 1600)
    assert (turn.slowest, turn.advice_kind) == (("bash 6.0s", "read 100ms"), "tool")


def test_titles_and_compactions_cost_money_but_no_model_time(rig):
    session = rig.session()
    session.step(ms=10, output=1000)
    session.send(wire.ModelDone, model="deepseek-flash", purpose="session-title", ms=5, output=1000)
    session.end().send(wire.ModelDone, model="deepseek-flash", purpose="compaction", ms=5, output=1000)
    [turn] = rig.turns()
    assert (turn.model_ms, turn.model_calls, turn.cost_usd) == (10, 1, Decimal("0.0036"))


def test_a_turn_whose_harness_went_away_has_one_record(rig):
    session = rig.session()
    session.step(ms=10)
    rig.send(gone=["sidecar/bridge"])
    assert [turn.reason for turn in rig.turns()] == ["interrupted"]
    session.end().prompt().prompt().end()
    assert [turn.reason for turn in rig.turns()] == ["completed", "interrupted", "completed"]


def test_metering_goes_on_with_every_guard_off(rig):
    rig.configure("".join(f"[{table}]\nenabled = false\n" for table in ("budget", "guards", "loop", "stop", "spend")))
    session = rig.session()
    for _ in range(10):
        session.call(read("gone"), "error", "no such file", ms=1)
    session.end()
    assert [(turn.tool_calls, turn.errors, turn.blocked) for turn in rig.turns()] == [(10, 10, 0)]


@pytest.mark.parametrize(
    ("figures", "kind"),
    [
        ((0, 0, 0, 1), "empty"),
        ((100, 0, 90, 1), "retry"),
        ((100, 50, 50, 0), "tool"),
        ((100, 60, 0, 0), "model"),
        ((100, 59, 11, 0), "idle"),
        ((100, 59, 12, 0), "balanced"),
    ],
)
def test_the_first_advice_that_matches_wins(figures, kind):
    assert kind_for(*figures) == kind


def test_neither_a_one_step_reply_nor_the_sidecars_own_wait_draws_advice(rig):
    rig.configure("[continue]\nmin_interval_ms = 60000")
    session = rig.session()
    for text in "ab":
        session.step(ms=100)
        session.cut_off(text)
    for _ in range(2):
        session.step(ms=100)
    rig.now += 60_000
    session.end()
    assert [(turn.total_ms > 59_000, turn.advice_kind) for turn in rig.turns()] == [
        (False, "balanced"),
        (True, "balanced"),
        (True, "idle"),
    ]
