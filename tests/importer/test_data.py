import json
import subprocess

import pytest

from policies.facts import DAY_MS, HOUR_MS, Gate
from policies.record import TurnRecord
from sidecar.days import iso, now_ms
from sidecar.demo.model import calls
from sidecar.demo.tools import write
from sidecar.store import Store
from sidecar.store.advice import AdviceAnswer
from sidecar.store.facts import read_facts
from tests.support.dsh import denied
from tests.support.waiting import until

NOW = now_ms()


def line(turn=1, at=NOW, **fields):
    return json.dumps({"at": iso(at), "session": "s", "turn": turn} | fields, ensure_ascii=False, separators=(",", ":"))


def save(file, *lines):
    file.write_text("".join(f"{text}\n" for text in lines))
    return file


def accept(home, kind, at, **fields):
    save(home / "turnkeeper.policy.json", json.dumps({kind: {"at": iso(at), "until": iso(at + DAY_MS)} | fields}))


def facts(sidecar):
    with Store.open_to_read(sidecar.paths.store) as store:
        return read_facts(store, Gate())


def snapshot(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()}


def contents(sidecar):
    return sidecar.paths.settings.read_bytes(), sidecar.sql("SELECT * FROM turns"), sidecar.sql("SELECT * FROM advice")


def test_the_ledger_and_the_answers_keep_their_figures(sidecar, sample, run_import):
    said = run_import()

    assert "Turns: 3 added.\nAnswers to advice: 2 added." in said
    assert "Reading turnkeeper.jsonl" in said
    lines = [json.loads(text) for text in (sample / "turnkeeper.jsonl").read_text().splitlines()]
    turns = sidecar.turns()
    for original, turn in zip(lines, turns, strict=True):
        kept = {key: value for key, value in original.items() if key not in ("gateSamples", "gateP80")}
        assert (turn | {"at": iso(turn["at"])}).items() >= kept.items()
        assert (turn["imported"], turn["costUsd"]) == (True, None)
    assert [turn["adviceKind"] for turn in turns] == ["model", "tool", "retry"]
    assert turns[1]["denials"] == {"step_gate": 2, "slow": 1}
    assert [(a["kind"], a["decision"], a["note"], iso(a["until"])) for a in sidecar.sql("SELECT * FROM advice")] == [
        ("tool", "accept", "测试太慢", "2026-10-02T02:06:00.004Z"),
        ("retry", "reject", "", "2026-10-09T09:31:00.000Z"),
    ]


def test_a_second_run_adds_nothing_and_neither_touches_the_plugins_files(sidecar, sample, run_import):
    files = snapshot(sample)
    run_import()
    first = contents(sidecar)

    said = run_import()

    assert "Turns: 0 added, 3 imported before.\nAnswers to advice: 0 added, 2 imported before." in said
    assert contents(sidecar) == first
    assert snapshot(sample) == files


def test_a_dry_run_writes_nothing_and_foretells_the_real_one(sidecar, sample, run_import):
    files = snapshot(sidecar.home.parent)

    foretold = run_import("--dry-run").replace("would be added", "added")

    assert snapshot(sidecar.home.parent) == files
    assert foretold.replace("This was a dry run. Nothing was written.\n", "") == run_import()


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", "\n  \n\n"),
        lambda text: text.rstrip(),
    ],
    ids=["crlf", "byte-order mark", "blank lines", "no last line break"],
)
def test_files_as_people_save_them_give_the_same_result(sidecar, sample, run_import, resave):
    own = sidecar.paths.settings.read_bytes()
    clean = run_import().count("still installed"), contents(sidecar)
    for file in sidecar.home.glob("sidecar.db*"):
        file.unlink()
    sidecar.paths.settings.write_bytes(own)
    for file in snapshot(sample):
        file.write_bytes(resave(file.read_text()).encode())

    said = run_import()

    assert "Left out" not in said
    assert (said.count("still installed"), contents(sidecar)) == clean


def test_bad_lines_are_named_and_the_rest_is_imported(sidecar, home, run_import):
    chinese = line(9, suggestion="工具").encode()
    lines = [
        line(1).encode(),
        line(9).encode()[:30],
        b"",
        line(9, totalMs=-5, errors="none").encode(),
        chinese[:-3],
        line(9).encode()[:41] + line(2).encode(),
        b'{"at": "yesterday", "turn": 9}',
        b"[1]",
        line(9, suggestion="x" * 3_000_000).encode(),
        b"[" * 100_000,
        line(9, at=NOW + 5000 * DAY_MS).encode(),
        line(3, newField={"a": 1}, gate=None).encode(),
    ]
    file = home / "turnkeeper.jsonl"
    file.write_bytes(b"\n".join(lines))

    said = run_import()

    assert [turn["turn"] for turn in sidecar.turns()] == [1, 2, 3]
    causes = dict(
        text.strip().removeprefix(f"{file}:").split(": ", 1) for text in said.split("Left out:\n")[1].splitlines()
    )
    assert list(causes) == ["2", "4", "5", "6", "7", "8", "9", "10", "11"]
    assert causes["2"] == causes["6"] == "the line is torn, or not JSON"
    assert "totalMs = -5 is not allowed" in causes["4"]
    assert 'errors = "none" is not allowed' in causes["4"]
    assert "not UTF-8" in causes["5"]
    assert 'at = "yesterday" is not allowed; use a time' in causes["7"]
    assert "session is missing" in causes["7"]
    assert "1 MiB" in causes["9"]


def test_a_file_full_of_faults_lists_only_the_first_hundred(home, run_import):
    file = save(home / "turnkeeper.jsonl", *["?"] * 250)
    said = run_import()
    assert (said.count("is torn"), f"{file}: and 150 more" in said) == (100, True)


def test_a_turn_that_was_written_twice_counts_once_with_its_last_line(sidecar, home, run_import):
    file = save(home / "turnkeeper.jsonl", line(at=NOW - 900, totalMs=100), line(at=NOW - 500, totalMs=501))
    assert "Turns: 1 added, 1 repeated in the file." in run_import()
    assert [turn["totalMs"] for turn in sidecar.turns()] == [501]

    save(file, file.read_text(), line(totalMs=1002))
    assert "1 updated from a later line" in run_import()
    assert [turn["totalMs"] for turn in sidecar.turns()] == [1002]


def test_the_sidecars_own_record_wins_whichever_comes_first(sidecar, home, run_import):
    save(home / "turnkeeper.jsonl", line(1, totalMs=7), line(2, totalMs=7))
    with Store.open(sidecar.paths.store) as store:
        store.turns.save("sidecar", TurnRecord(at=NOW, session="s", turn=1, started_at=NOW - 9, total_ms=9))
        assert "Turns: 1 added, 1 that the sidecar recorded itself." in run_import()
        store.turns.save("sidecar", TurnRecord(at=NOW, session="s", turn=2, started_at=NOW - 9, total_ms=9))

    assert [(turn["totalMs"], turn["imported"]) for turn in sidecar.turns()] == [(9, False), (9, False)]


def test_the_parts_of_an_imported_turn_add_up(sidecar, home, run_import):
    save(home / "turnkeeper.jsonl", line(1, totalMs=1000, modelMs=400, toolMs=1500), line(2, modelMs=5.0, otherMs="2"))
    run_import()
    parts = [[turn[f"{part}Ms"] for part in ("total", "model", "tool", "other")] for turn in sidecar.turns()]
    assert parts == [[1000, 400, 600, 0], [7, 5, 0, 2]]


def test_what_retention_would_prune_is_left_out_with_the_way_to_keep_it(sidecar, home, run_import):
    save(home / "turnkeeper.jsonl", line(1, at=NOW - 500 * DAY_MS), line(2))
    save(home / "turnkeeper.decisions.jsonl", line(at=NOW - 450 * DAY_MS, kind="idle", decision="reject"))
    sidecar.configure("[retention]\nrecord_days = 400")

    said = run_import()
    assert "Turns: 1 added, 1 too old to keep.\nAnswers to advice: 0 added, 1 too old to keep." in said
    assert "The oldest is 501 days old. To keep it, set [retention] record_days above that" in said

    sidecar.configure("[retention]\nrecord_days = 502")
    assert "Turns: 1 added, 1 imported before.\nAnswers to advice: 1 added." in run_import()


def test_accepted_and_rejected_advice_holds_for_the_rest_of_its_time(sidecar, home, run_import):
    at = NOW - HOUR_MS
    save(
        home / "turnkeeper.decisions.jsonl",
        line(at=at, kind="idle", decision="reject"),
        line(at=at, kind="model", decision="accept"),  # since deleted from the policy file
        line(at=at, kind="other", decision="accept"),
        line(at=NOW + 9 * DAY_MS, kind="tool", decision="reject"),
    )
    accept(home, "tool", at, slowBlockMs=20000)

    said = run_import()

    found = facts(sidecar)
    assert (found.accepted["tool"], found.muted) == (at + DAY_MS, {"idle": at + 7 * DAY_MS})
    assert not found.is_accepted("model", NOW)
    assert 'turnkeeper.decisions.jsonl:3: kind = "other" is not allowed' in said
    assert "turnkeeper.decisions.jsonl:4: the answer lies in the future" in said
    assert "turnkeeper.policy.json:1: slowBlockMs = 20000 cannot be kept" in said


def test_an_answer_given_to_the_sidecar_outranks_an_older_imported_one(sidecar, home, run_import):
    accept(home, "tool", NOW - HOUR_MS)
    with Store.open(sidecar.paths.store) as store:
        store.advice.save(AdviceAnswer(NOW, "tool", "undo", NOW))

    assert "Answers to advice: 1 added." in run_import()
    assert not facts(sidecar).is_accepted("tool", NOW)


def test_turns_can_be_filed_under_another_hosts_login(sidecar, sample, run_import):
    assert '--host = "a/b" is not allowed' in run_import("--host", "a/b", status=1)
    run_import("--host", "laptop-2")
    assert sidecar.sql("SELECT DISTINCT host FROM turns") == [{"host": "laptop-2"}]


def test_a_home_without_the_plugins_is_said_to_be_so(sidecar, home, run_import):
    assert f"dsh-turnkeeper left none in {home}" in run_import()
    assert not sidecar.paths.store.exists()
    home.rmdir()
    assert "set DSH_HOME" in run_import(status=1)


def test_a_running_daemon_answers_throughout_and_then_enforces_what_was_imported(home, guard, dsh, model):
    save(home / "turnkeeper.jsonl", *(line(turn, toolCalls=3) for turn in range(5000)))
    save(home / "turnkeeper.config.json", '{"stepGate": 3, "stepGateMode": "fixed"}')
    accept(home, "model", NOW - HOUR_MS, gate=8)

    with subprocess.Popen([*guard.command, "import"], env=guard.env, stdout=subprocess.DEVNULL) as importing:
        seen = set()
        while importing.poll() is None:
            guard.ask("advise", kind="idle", decision="undo")  # it needs the store's lock, as a decision does
            seen.add(guard.sql("SELECT count(*) AS n FROM turns")[0]["n"])

    assert importing.returncode == 0
    assert any(0 < count < 5000 for count in seen)
    assert len(guard.turns()) == 5000
    assert not guard.logged("store_failed", "upkeep_failed")
    until(lambda: guard.logged("settings_reloaded"), "the imported settings")
    prompt = model.script("four files", [calls(*(write(f"{n}.txt") for n in range(4)))])
    assert denied(dsh.sdk().run(prompt)) == [False, False, False, True]
