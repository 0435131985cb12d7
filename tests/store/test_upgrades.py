import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import ClassVar

import msgspec
import pytest
from structlog.testing import capture_logs

from policies import spend
from policies.record import ModelUse, SlowCall, Tokens
from sidecar.store import Store, schema
from sidecar.store.history import Selection
from sidecar.store.keys import GLOBAL
from sidecar.store.prefixes import key_mark
from sidecar.store.states import UNFIT
from tests.support.rig import Rig, Session

KILLED_HALF_WAY = """
import os, signal, sys
from pathlib import Path
from sidecar.store import Store, schema

def die(db):
    db.execute("PRAGMA cache_size = 1")  # so that what was changed is on disk
    db.execute("UPDATE state SET value = zeroblob(1000000)")
    os.kill(os.getpid(), signal.SIGKILL)

*older, latest = schema.FORMATS
schema.FORMATS = (*older, (*latest[:-1], die, latest[-1]))
Store.open(Path(sys.argv[1]))
"""


@pytest.fixture
def old(tmp_path):
    file = tmp_path / "sidecar.db"
    with closing(sqlite3.connect(file)) as db:
        db.executescript(Path(__file__).with_name("format-1.sql").read_text(encoding="utf-8"))
    return file


def dump(file):
    with closing(sqlite3.connect(file)) as db:
        return [db.execute("PRAGMA user_version").fetchone(), *db.iterdump()]


def test_an_upgrade_that_is_killed_half_way_leaves_the_store_whole(old):
    before = dump(old)
    assert subprocess.run([sys.executable, "-c", KILLED_HALF_WAY, old]).returncode == -signal.SIGKILL
    assert old.with_name("sidecar.db-wal").stat().st_size > 1_000_000

    with Store.open(old, check=True) as store:
        assert [turn.session for turn in store.history.turns(Selection())] == ["root", "child"]
        assert store.state.row(GLOBAL).get("spend", spend.State).tallies["2026-12"].spent == 301_200_000
    assert dump(old.with_name("sidecar.db.format-1.bak")) == before


def test_the_backup_is_private_and_is_made_only_for_an_upgrade(old):
    backup = old.with_name("sidecar.db.format-1.bak")
    Store.open(old).close()
    assert backup.stat().st_mode & 0o777 == 0o600

    backup.unlink()
    Store.open(old).close()
    assert [file.name for file in old.parent.iterdir()] == ["sidecar.db"]


@pytest.mark.parametrize("opener", [Store.open, Store.open_to_read])
def test_old_records_gain_their_harness_models_and_durations(old, opener):
    with opener(old) as store:
        [root] = store.history.turns(Selection(policies=("retry",)))
        assert store.turns.with_subagents("root") == ("root", "child")
    assert root.harness == "dsh"
    tokens = Tokens(1_000_000, 1000, 0, 0, 1_001_000)
    assert root.models == (ModelUse("deepseek-v4-flash", "", 1, tokens, Decimal("0.3012")),)
    assert root.slowest_calls == (SlowCall("bash", 120_000), SlowCall("write", 0), SlowCall("bash", 0))


def test_reading_leaves_an_old_store_as_it_is(old):
    before = old.read_bytes()
    with Store.open_to_read(old) as store:
        assert store.turns.count() == 2
    assert old.read_bytes() == before


def test_a_later_format_may_add_columns_run_python_and_hold_semicolons(tmp_path, monkeypatch):
    Store.open(tmp_path / "db").close()
    tables = ("state", "running", "turns", "decisions", "advice")
    steps = [f"ALTER TABLE {table} ADD COLUMN later TEXT NOT NULL DEFAULT 'a;b'" for table in tables]
    monkeypatch.setattr(schema, "FORMATS", (*schema.FORMATS, (*steps, lambda db: db.execute("CREATE TABLE t (c)"))))

    with closing(Rig(tmp_path / "db")) as rig:
        rig.session().cut_off()
        later = [rig.db.execute(f"SELECT DISTINCT later FROM {table}").fetchall() for table in tables[:4]]
        assert later == [[("a;b",)]] * 4
        assert rig.db.execute("SELECT count(*) FROM t").fetchone() == (0,)


def store_value(rig, key, owner, value):
    stored = msgspec.msgpack.encode({owner: value})
    rig.db.execute(
        "INSERT INTO state (key, value, touched) VALUES (?, ?, 0)", (key_mark(rig.store.database.prefix) + key, stored)
    )
    rig.restart()


def test_state_that_no_longer_fits_keeps_the_months_spending(rig):
    rig.configure("[spend]\nmax_usd_per_month = 5")
    stored = {"tallies": {"2026-12": {"spent": 6 * 10**9, "told": "of another type"}, "2026-11": 7}}
    store_value(rig, GLOBAL, "spend", stored)

    with capture_logs() as logs:
        assert "$6.00 of $5.00" in rig.session().step().text
    assert [log["event"] for log in logs] == ["state_unreadable"]
    assert msgspec.msgpack.decode(rig.store.state.row(GLOBAL).values[UNFIT + "spend"]) == stored


class Renamed(msgspec.Struct):
    VERSION: ClassVar[int] = 2
    cents: int = 0

    @staticmethod
    def upgrade(stored, version):
        return {"cents": stored["dollars"] * 100}


def test_a_value_of_an_older_version_is_upgraded_once(rig):
    store_value(rig, GLOBAL, "mine", {"dollars": 3})
    for _ in range(2):
        row = rig.run(rig.store.row(GLOBAL))
        assert row.get("mine", Renamed) == Renamed(300)
        rig.store.cache.changed.add(row)
        rig.send()
        rig.restart()


def test_a_turn_that_was_running_keeps_its_tokens_under_their_model(rig):
    usage = {"input": 500, "output": 0, "cache_read": 0, "cache_write": 0}
    session = Session(rig, "s").begin()
    values = msgspec.msgpack.decode(rig.db.execute("SELECT value FROM state WHERE key LIKE '%session/%'").fetchone()[0])
    values = {"": values[""], "meter": {"turn": 1, "model": "old", "model_calls": 1, "usage": usage, "cost": 10**9}}
    rig.db.execute("UPDATE state SET value = ? WHERE key LIKE '%session/%'", (msgspec.msgpack.encode(values),))
    rig.restart()
    session.step(input=100)
    session.end()

    models = json.loads(msgspec.json.encode(rig.turns()[0].models))
    assert [(use["model"], use["tokens"]["total"]) for use in models] == [("old", 500), ("deepseek-v4-flash", 100)]
