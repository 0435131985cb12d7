import csv
import io
from decimal import Decimal

import pytest
from rich.cells import cell_len

from policies.facts import DAY_MS
from sidecar.demo.tools import bash, write
from sidecar.protocol import wire
from sidecar.reports.words import short
from sidecar.store import history
from tests.support.rig import millis

GENERATED = "session-2f3e5cedceba400db44c8283105a4cd9"


def test_a_turn_is_a_row_with_its_denials_under_it(desk):
    desk.configure("[budget]\nmax_files = 1")
    session = desk.rig.session(GENERATED)
    session.step(2600, input=10_000, cache_read=90_000, output=2000)
    session.call(write("a"), ms=6200)
    session.call(write("b"))
    session.end()

    assert desk.run("turns").out.splitlines() == [
        "Wednesday 2026-12-02 (UTC)",
        "Ended  Turn   Total   Model   Tools  Calls  Denied  Tokens  Est. cost  Session",
        "02:00     1    8.8s    2.6s    6.2s      1       1  102.0k    $0.0059  2f3e5ced",
        "       in repo; changed 1 file; denied by budget (1)",
    ]


def test_json_has_turnkeepers_fields_with_their_types_and_the_extras(desk):
    session = desk.rig.session()
    session.step(2600, input=100, first_chunk_ms=40)
    session.call(bash("make"), ms=6200)
    session.end()

    [turn] = desk.json("turns")
    turnkeeper = {"at": "2026-12-02T02:00:08.800Z", "session": "root", "turn": 1, "slowest": ["bash 6.2s"], "gate": 8}
    turnkeeper |= {"totalMs": 8800, "modelMs": 2600, "toolMs": 6200, "otherMs": 0, "modelCalls": 1, "toolCalls": 1}
    turnkeeper |= dict.fromkeys(("retries", "errors", "blocked", "byStep", "byRetry", "bySlow"), 0)
    extras = {"reason": "completed", "firstChunkMs": 40, "model": "deepseek-v4-flash", "costUsd": 0.00003}
    extras |= {"parent": None, "project": "/repo", "denials": {}, "adviceKind": "tool"}
    assert {key: turn[key] for key in turnkeeper | extras} == turnkeeper | extras
    assert turn["tokens"]["input"] == 100
    assert turn["suggestion"].startswith("Tools took")


def test_the_table_says_when_it_leaves_turns_out_and_other_formats_give_all(desk):
    for turn in range(1, 22):
        desk.record(turn=turn)

    assert desk.text("turns").count("02:00") == 20
    assert "Older turns are left out" in desk.text("turns")
    assert "left out" not in desk.text("turns", "--all") + desk.text("turns", "--limit", 21)
    assert len(desk.json("turns")) == desk.run("turns", "--csv").out.count("\n") - 1 == 21
    assert [turn["turn"] for turn in desk.json("turns", "-n", 2)] == [20, 21]
    assert "left out" in desk.run("turns", "--json", "-n", 2).err


def test_pages_lose_and_repeat_nothing_where_turns_end_at_the_same_time(desk, monkeypatch):
    monkeypatch.setattr(history, "PAGE", 3)
    for turn in range(20):
        desk.record(turn=turn, at=millis("2026-12-01T00:00Z") + turn // 5 * DAY_MS)

    assert [turn["turn"] for turn in desk.json("turns")] == list(range(20))
    assert [turn["turn"] for turn in desk.json("turns", "--since", "2026-12-02", "-n", 12)] == list(range(8, 20))


def test_gaps_unchecked_calls_and_unknown_costs_are_marked(desk):
    desk.configure('spend.unpriced = "alert"')
    session = desk.rig.session()
    session.step(model="home-made", input=100)
    session.call(bash("ls"), unchecked=True)
    session.send(wire.Gap, lost=3)
    session.end("max-tokens")

    text = desk.text("turns")
    assert "100 unknown root in repo; cut off at the output limit; 1 call ran unchecked; gap: 3 events lost" in text
    assert "$" not in text
    assert desk.json("turns")[0]["costUsd"] is None
    assert next(csv.DictReader(io.StringIO(desk.run("turns", "--csv").out)))["costUsd"] == "unknown"


def test_csv_has_a_column_for_each_field_and_exact_costs(desk):
    desk.record(
        cost_usd=Decimal("3E-9"), denials={"budget": 2, "loop": 1}, project='/项目/a,"b"', slowest=("bash 1.0s",)
    )

    [row] = csv.DictReader(io.StringIO(desk.run("turns", "--csv").out))
    assert set(row) >= set(desk.json("turns")[0]) - {"tokens"} | {"inputTokens", "totalTokens"}
    assert (row["costUsd"], row["denials"], row["project"]) == ("0.000000003", "budget 2, loop 1", '/项目/a,"b"')
    assert (row["slowest"], row["gap"], row["parent"]) == ("bash 1.0s", "false", "")


@pytest.mark.parametrize("command", ["turns", "report", "decisions", "advice"])
def test_long_and_wide_names_fit_80_columns_and_none_is_cut_short(desk, command):
    desk.configure("[spend]\nmax_usd_per_project_day = 1\nmax_usd_per_session = 1")
    session = desk.rig.session("会" * 60, workspace="/" + "ж" * 150)
    session.step(40 * 3_600_000, input=2**31)
    for _ in range(3):
        session.call(("Ω" * 90, {}), "error", "same", ms=5)
    session.end()

    out = desk.run(command).out
    assert max(map(cell_len, out.splitlines())) <= 80
    assert "…" not in out
    assert out.count("会") >= 60
    assert out.count("Ω") >= 90 or command in ("turns", "advice")
    assert out.count("ж") == 300 or command != "report"


@pytest.mark.parametrize("command", ["turns", "report", "decisions", "advice"])
def test_with_no_store_it_says_how_to_start_and_creates_nothing(desk, monkeypatch, command):
    monkeypatch.setenv("SIDECAR_HOME", str(desk.home / "new"))

    assert "Run `sidecar setup`" in desk.text(command)
    assert [line for line in desk.json(command) if line != {**line, "type": "total", "turns": 0}] == []
    assert not (desk.home / "new").exists()


def test_a_damaged_record_is_named_as_such(desk):
    desk.record()
    desk.rig.db.execute("UPDATE turns SET record = substr(record, 1, 20)")

    assert f"{desk.rig.store.location}: a record is damaged" in desk.run("turns", status=1).err


def test_sessions_that_codex_began_in_one_minute_have_short_names_of_their_own():
    ids = [f"019b6a3c-{ms}-7d42-9c1e-5f0a8b7c6d5e" for ms in ("10aa", "2b00")]

    assert [short(each) for each in ids] == ["019b6a3c-10aa", "019b6a3c-2b00"]
    assert short("3f2a9c1e-10aa-4d42-9c1e-5f0a8b7c6d5e") == "3f2a9c1e"
