"""Who spent what, and how sure the figures are."""

import csv
import io
import socket
import subprocess
from contextlib import closing
from decimal import Decimal

import pytest

from policies.record import Tokens, TurnRecord
from sidecar.protocol import wire
from sidecar.store.decisions import Decision
from tests.support.rig import Rig
from tests.support.waiting import program

PRICES = "[prices.models]\none = { input = 1, output = 1 }\ntwo = { input = 2, output = 2 }"
MILLION = 1_000_000


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_turn_is_split_between_its_models_and_an_unpriced_one_hides_no_other(desk):
    desk.configure(f'spend.unpriced = "alert"\n{PRICES}')
    session = desk.rig.session()
    for model in ("one", "two", "two", "home-made"):
        session.step(model=model, input=MILLION)
    session.end()

    models = [(m["model"], m["modelCalls"], m["totalTokens"], m["costUsd"]) for m in desk.json("report", type="model")]
    assert models == [("two", 2, 2 * MILLION, 4), ("one", 1, MILLION, 1), ("home-made", 1, MILLION, None)]
    [total] = desk.json("report", type="total")
    assert (total["costUsd"], total["knownCostUsd"]) == (None, 5)
    assert "4.0M $5.00+?" in desk.text("report")
    assert "a model's price is unknown, and the others cost $5.00" in desk.text("turns")
    rows = table(desk.run("report", "--csv").out)
    assert [row["costUsd"] for row in rows if row["type"] == "model"] == ["4", "1", "unknown"]


def test_hosts_and_harnesses_are_named_summed_and_chosen_by(desk):
    desk.configure(PRICES)
    for name, host, harness, model in (("a", "sidecar", "dsh", "one"), ("b", "alice", "codex", "two")):
        session = desk.rig.session(name, host=host, harness=harness)
        session.step(model=model, input=MILLION)
        session.cut_off("half")

    assert [(line["host"], line["costUsd"]) for line in desk.json("report", type="host")] == [
        ("alice", 2),
        ("sidecar", 1),
    ]
    assert [line["harness"] for line in desk.json("report", type="harness")] == ["codex", "dsh"]
    listed = table(desk.run("turns", "--csv").out)
    assert [(row["host"], row["harness"]) for row in listed] == [("sidecar", "dsh"), ("alice", "codex")]
    for command in ("turns", "decisions"):
        assert desk.text(command).count("harness codex, host alice") == 1
        for flags in (("--host", "alice"), ("--harness", "codex"), ("--model", "two")):
            assert [line["session"] for line in desk.json(command, *flags)] == ["b"]
            assert desk.json("report", *flags)[0]["costUsd"] == 2
    assert "No turns match: host carol, model tw." in desk.text("turns", "--host", "carol", "--model", "tw")


def test_what_may_be_short_or_is_estimated_says_so_everywhere(desk):
    figures = {"tokens": Tokens(500, total=500), "cost_usd": Decimal(2), "model": "one"}
    desk.record("short", project="/short", incomplete=True, **figures)
    desk.record("guess", project="/guess", estimated=True, **figures)

    turns, report = desk.text("turns"), desk.text("report")
    assert "$2.00+ short in short; tokens and cost may be short" in turns
    assert "~$2.00 guess in guess; in part estimated" in turns
    for row in ("/short 1 0ms 0 500+ $2.00+", "/guess 1 0ms 0 ~500 ~$2.00", "one 0 ~1.0k+ ~$4.00+"):
        assert row in report
    marks = [(row["incomplete"], row["estimated"]) for row in table(desk.run("turns", "--csv").out)]
    assert marks == [("true", "false"), ("false", "true")]
    for total in (desk.json("report")[0], table(desk.run("report", "--csv").out)[0]):
        assert (int(total["incompleteTurns"]), int(total["estimatedTurns"])) == (1, 1)
    desk.run("report", "--html", desk.home / "r.html")
    for text in (report, (desk.home / "r.html").read_text()):
        assert "~$4.00+" in text and "Sums marked + may be short" in text and "Sums marked ~ hold estimates" in text


def test_failed_and_stopped_turns_give_their_cause(desk):
    for name, code in (("a", "RATE_LIMIT"), ("b", "RATE_LIMIT"), ("c", "")):
        desk.rig.session(name).send(wire.TurnEnd, reason="error", failure=code)
    desk.record("d", reason="completed", resumes=3)
    desk.record("e", reason="stopped", stopped_by="person")

    turns = desk.text("turns")
    for remark in ("a in repo; failed: rate limit (RATE_LIMIT)", "resumed 3 times", "stopped by a person"):
        assert remark in turns
    failures = [(line["failure"], line["turns"]) for line in desk.json("report", type="failure")]
    assert failures == [("RATE_LIMIT", 2), ("UNKNOWN", 1)]
    assert "Failed turns Cause Turns Time Tokens Est. cost rate limit (RATE_LIMIT) 2" in desk.text("report")


def test_holds_retries_and_grants_are_worded_and_counted(desk):
    assert "No decisions yet" in desk.text("decisions", "--policy", "person")
    where = (desk.rig.now, "sidecar", "s", 1, "/repo", None, None)
    acts = (("spend", "hold"), ("resume", "retry"), ("person", "grant"))
    desk.rig.store.decisions.save(
        [Decision(*where, *act, "", {}, b"{}", "applied", n) for n, act in enumerate(acts, 1)]
    )

    for row in ("held spend", "resumed resume", "granted person"):
        assert row in desk.text("decisions")
    assert [line["command"] for line in desk.json("decisions", "--policy", "person")] == ["grant"]
    counts = {p["policy"]: (p["held"], p["resumed"], p["granted"]) for p in desk.json("report", type="policy")}
    assert counts == {"spend": (1, 0, 0), "resume": (0, 1, 0), "person": (0, 0, 1)}


def test_the_caps_table_has_host_caps_and_overrides_and_no_job_cap(desk):
    limits = "[spend]\nmax_usd_per_host_day = 10\nmax_usd_per_host_month = 100\nmax_usd_per_job = 50"
    overrides = (
        '[[override]]\nhost = "alice"\nspend.max_usd_per_host_day = 4\n'
        '[[override]]\nproject = "/shop"\nspend.max_usd_per_project_day = 8'
    )
    desk.configure(f"{limits}\n{PRICES}\n{overrides}")
    assert [cap["limitUsd"] for cap in desk.json("report", "--project", "/shop", type="cap")] == [8, 10, 100]
    desk.rig.session("a", host="alice", workspace="/shop").step(model="two", input=MILLION)
    desk.rig.session("b", host="bob", workspace="/blog").step(model="one", input=MILLION)

    caps = [(c["cap"][12:], c["host"], c["spentUsd"], c["limitUsd"]) for c in desk.json("report", type="cap")]
    assert caps == [
        ("project_day", "alice", 2, 8),
        ("host_day", "alice", 2, 4),
        ("host_day", "bob", 1, 10),
        ("host_month", "alice", 2, 100),
        ("host_month", "bob", 1, 100),
    ]
    assert "max_usd_per_host_day alice (override) $2.00 $4.00 50%" in desk.text("report")
    assert {cap["host"] for cap in desk.json("report", "--host", "bob", type="cap")} == {"bob"}


def test_a_project_is_its_repository_with_older_records_of_subfolders_and_worktrees(desk, monkeypatch):
    home = desk.home.resolve()
    shop, tree = home / "shop", home / "tree"
    for folder in (shop / "api", shop / "vendor", home / "shop2"):
        folder.mkdir(parents=True)
    commit = "-c user.name=a -c user.email=a@example.org commit --allow-empty -m first"
    for command in (["init"], ["init", "vendor"], commit.split(), ["worktree", "add", tree]):
        subprocess.run([program("git"), *command], cwd=shop, check=True, capture_output=True)
    inside = {"top": shop, "api": shop / "api", "removed": shop / "removed", "tree": tree}
    for name, folder in (inside | {"vendor": shop / "vendor", "other": home / "shop2", "windows": "D:\\Repo"}).items():
        desk.record(name, project=str(folder))
    monkeypatch.chdir(shop / "api")

    for folder in (".", shop, tree):
        assert [turn["session"] for turn in desk.json("turns", "--project", folder)] == list(inside)
    assert desk.json("turns", "--project", "misspelt") == []


@pytest.mark.sqlite_only  # it brings its own database
def test_shared_caps_count_what_every_prefix_of_a_database_spent(desk, schema):
    toml = f"[spend]\nmax_usd_per_day = 10\nmax_usd_per_host_month = 10\n{PRICES}"
    (desk.home / "sidecar.toml").write_text(f'timezone = "UTC"\n{toml}\n{schema.toml()}')
    for prefix, hosts, model in (("dsh", ["alice"], "one"), ("web", ["alice", "bob"], "two")):
        with closing(Rig(desk.home / "unused", f'{toml}\n[broker]\nprefix = "{prefix}"', database=schema)) as rig:
            for host in hosts:
                rig.session(host, host=host).step(model=model, input=MILLION)

    caps = [(cap["host"], cap["spentUsd"]) for cap in desk.json("report", type="cap")]
    assert caps == [("alice", 3), ("bob", 2), (None, 5)]


def test_the_default_login_is_shown_as_this_machines_name_which_the_filter_takes(desk):
    desk.record("mine")
    desk.rig.store.turns.save("alice", TurnRecord(at=desk.rig.now, session="theirs", turn=1))

    hosts = desk.text("report", "--all").partition("Hosts")[2].partition("Harnesses")[0].split()
    assert {socket.gethostname(), "alice"} <= set(hosts) and "sidecar" not in hosts
    assert [turn["session"] for turn in desk.json("turns", "--host", socket.gethostname())] == ["mine"]
