"""The stored sums against the rows, over random histories."""

import csv
import io
import random
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from policies.facts import DAY_MS, HOUR_MS
from policies.record import ModelUse, SlowCall, Tokens, TurnRecord
from sidecar.days import iso
from sidecar.paths import locate
from sidecar.reports.history import History
from sidecar.reports.report_source import ReportSource
from sidecar.reports.summary import summarise
from sidecar.settings import parse
from sidecar.settings.schema import Retention
from sidecar.store import Store, history
from sidecar.store.decisions import Decision
from sidecar.store.history import Selection
from tests.support.rig import millis

START, DAYS = millis("2026-03-27T00:00Z"), 12
"""London changes its clocks on the third of these days, and Lord Howe by half an hour on the ninth."""
ZONES = ("UTC", "Asia/Kathmandu", "Asia/Kolkata", "America/St_Johns", "Europe/London", "Australia/Lord_Howe")
HOSTS = ("sidecar", "alice", "bob")


def some_time(rng):
    """Often on a quarter of an hour, or a millisecond before one."""
    return START + rng.randrange(DAYS * 96) * HOUR_MS // 4 + rng.choice((0, -1, rng.randrange(900_000)))


def some_use(rng):
    parts = [rng.randrange(5000) for _ in range(4)]
    cost = None if rng.random() < 0.1 else Decimal(rng.randrange(10**9)) / 10**9
    return ModelUse(rng.choice("abc"), rng.choice("pq"), rng.randrange(1, 4), Tokens(*parts, sum(parts)), cost)


def some_turn(rng):
    """Sessions, numbers and starts are few, so that many replace another."""
    uses = tuple(some_use(rng) for _ in range(rng.randrange(4)))
    costs = [use.cost_usd for use in uses]
    return TurnRecord(
        at=some_time(rng),
        session=f"s{rng.randrange(6)}",
        turn=rng.randrange(8),
        started_at=rng.randrange(2),
        project=f"/p{rng.randrange(4)}",
        harness=rng.choice(("dsh", "codex")),
        models=uses,
        tokens=Tokens(*(sum(getattr(use.tokens, kind) for use in uses) for kind in Tokens.__struct_fields__)),
        cost_usd=None if None in costs else sum(costs, Decimal(0)),
        slowest_calls=tuple(SlowCall(rng.choice("xyz"), rng.randrange(40)) for _ in range(rng.randrange(4))),
        denials={rng.choice(("budget", "loop")): rng.randrange(1, 4) for _ in range(rng.randrange(3))},
        would_deny={"budget": 1} if rng.random() < 0.1 else {},
        failure=rng.choice(("", "", "", "AUTH", "SERVER")),
        **{name: rng.randrange(100) for name in ("total_ms", "model_ms", "tool_calls", "blocked", "unchecked")},
        **{name: rng.random() < 0.2 for name in ("imported", "incomplete", "estimated", "gap")},
    )


def some_decision(rng, number):
    command, status = rng.choice(("deny", "notice", "stop", "retry", "skip")), rng.choice(("issued", "observed"))
    where = (some_time(rng), rng.choice(HOSTS), "s0", 1, f"/p{rng.randrange(2)}", None, None)
    return Decision(*where, rng.choice(("budget", "resume")), command, "", {}, b"{}", status, number)


def live(store, rng):
    for number in range(1, 80):
        with store.transaction():
            store.turns.save_all([(rng.choice(HOSTS), some_turn(rng)) for _ in range(rng.choice((1, 1, 12)))])
            store.decisions.save([some_decision(rng, number)])
            settled = [rng.randint(1, number) for _ in range(3)]
            store.decisions.settle(rng.choice(HOSTS), settled, rng.choice(("applied", "late", "cancelled")))


def summary(store, zone, selection):
    reader = History(ReportSource(store, parse(f'timezone = "{zone}"'), START), locate(None))
    reader.selection = selection
    return summarise(reader)


@pytest.mark.parametrize("seed", range(3))
def test_the_sums_equal_the_rows_in_any_zone_and_span_after_replacing_and_pruning(desk, monkeypatch, seed):
    rng, store = random.Random(seed), desk.rig.store
    live(store, rng)
    assert sum(store.prune(Retention(record_days=1), START + rng.randrange(2 * DAY_MS, 4 * DAY_MS)))
    with store.transaction():
        store.turns.save_all([("alice", some_turn(rng)) for _ in range(20)])

    for zone in ZONES:
        since, until = sorted((some_time(rng), some_time(rng)))
        for selection in (Selection(), Selection(since), Selection(until=until), Selection(since, until)):
            projects, harness = rng.choice(((), (), ("/p0",), ("/p1", "/p3"))), rng.choice((None, None, "dsh"))
            chosen = replace(selection, host=rng.choice((None, None, *HOSTS)), projects=projects, harness=harness)
            with monkeypatch.context() as patch:
                patch.setattr(Selection, "is_summed", False)
                from_rows = summary(store, zone, chosen)
            assert summary(store, zone, chosen) == from_rows, (zone, chosen)


def test_whole_days_are_not_read_from_the_records_and_pruning_leaves_no_sums(desk, monkeypatch):
    store, decoded = desk.rig.store, []
    live(store, random.Random(1))
    decode = history.decode_turn
    monkeypatch.setattr(history, "decode_turn", lambda text: decoded.append(decode(text)) or decoded[-1])

    assert summary(store, "Asia/Kathmandu", Selection(START + HOUR_MS)).total.turns > 100
    assert summary(store, "UTC", Selection(projects=("/p1",), harness="codex")).total.turns > 10
    assert decoded and all(turn.at < START + DAY_MS for turn in decoded)

    sum(store.prune(Retention(record_days=1), START + 99 * DAY_MS))
    for table in ("sums", "policy_sums", "longest_calls"):
        assert store.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] == 0


@pytest.mark.parametrize("seed", range(4))
def test_the_sums_by_day_project_model_host_and_harness_all_equal_the_total(desk, seed):
    rng = random.Random(seed)
    desk.configure(f'timezone = "{rng.choice(ZONES)}"')
    live(desk.rig.store, rng)
    flags = ("--since", iso(START + rng.randrange(3 * DAY_MS)), *(("--model", "a") if seed % 2 else ()))
    turns = desk.json("turns", *flags)
    rows = list(csv.DictReader(io.StringIO(desk.run("report", "--csv", *flags).out)))

    expected = Counter(turns=len(turns))
    for turn in turns:
        expected.update({f"{kind}Tokens": number for kind, number in turn["tokens"].items()})
        expected.update(knownCostUsd=sum(Decimal(str(use["costUsd"] or 0)) for use in turn["models"]))
        expected.update(totalMs=turn["totalMs"], incompleteTurns=turn["incomplete"], estimatedTurns=turn["estimated"])
    assert len(turns) > 40
    for kind in ("total", "day", "project", "model", "host", "harness"):
        names = [name for name in expected if kind != "model" or name.endswith(("Tokens", "Usd"))]
        found = {name: sum(Decimal(row[name]) for row in rows if row["type"] == kind) for name in names}
        assert found == {name: expected[name] for name in names}, kind


def test_a_damaged_record_can_still_be_pruned(desk):
    desk.record()
    desk.rig.db.execute("UPDATE turns SET record = substr(record, 1, 20)")

    assert desk.rig.store.turns.prune(desk.rig.now + 1, 10) == 1


@pytest.mark.sqlite_only
def test_the_upgrade_fills_the_sums_and_gives_a_subagent_its_root(desk, monkeypatch):
    with closing(sqlite3.connect(desk.home / "old.db")) as db:
        db.executescript((Path(__file__).parents[1] / "store/format-1.sql").read_text(encoding="utf-8"))

    with Store.open(desk.home / "old.db") as store:
        rows = store.db.execute("SELECT session, root, needs_look FROM turns ORDER BY id").fetchall()
        assert sorted(rows) == [("child", "root", 0), ("root", "root", 1)]
        assert [turn.root for turn in store.history.turns(Selection())] == ["root", "root"]
        from_sums = summary(store, "UTC", Selection())
        monkeypatch.setattr(Selection, "is_summed", False)
        assert from_sums == summary(store, "UTC", Selection())
        assert from_sums.total.turns == 2 and from_sums.policies and from_sums.tools
