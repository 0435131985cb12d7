import re
import sqlite3
from contextlib import closing

import pytest

from sidecar import cli
from sidecar.demo.tools import write
from sidecar.store.file import File
from tests.releases.old_store import lay_down, listings
from tests.releases.release import RELEASES
from tests.store.write_fixture import SETTINGS, fill
from tests.support.postgres import PASSWORD
from tests.support.rig import Rig, Session


@pytest.fixture
def command(tmp_path, schema, monkeypatch, capsys):
    monkeypatch.setenv("SIDECAR_HOME", str(tmp_path))
    (tmp_path / "sidecar.toml").write_text(schema.toml())

    def copy(*args, status=0):
        capsys.readouterr()
        assert cli.main(["store", "copy", *map(str, args)]) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    return copy


@pytest.fixture
def file(tmp_path):
    alerting = f'{SETTINGS}\nmax_usd_per_prompt = 0.35\n[notify]\nurls = ["json://127.0.0.1:9"]'
    with closing(Rig(tmp_path / "sidecar.db", alerting)) as rig:
        fill(rig)
        rig.session("nul\0", workspace="/tab\tand\\N").end()
    return rig.file


def contents(path):
    with closing(File.open(path)) as file:
        return {table: set(file.db.execute(f"SELECT * FROM {table}")) for table in file.tables()}


def test_there_and_back_gives_every_row_of_every_table(command, file, tmp_path):
    before = contents(file)
    assert "Checked: both hold the same" in command("--to", "postgresql")
    assert "1,001,000 tokens and $0.30" in command("--to", "sqlite", "--file", tmp_path / "back.db")

    assert contents(tmp_path / "back.db") == before == contents(file)
    assert all(before[table] for table in ("state", "running", "turns", "decisions", "advice", "alerts", "sums"))


def test_a_running_turn_goes_on_in_the_copy_and_ids_do_not_clash(command, file, schema):
    command("--to", "postgresql")
    with closing(Rig(file, SETTINGS, database=schema)) as rig:
        ids = [decision.id for decision in rig.store.decisions.in_order()]
        session = Session(rig, "root")
        session.turn, rig.ids = 2, 1000
        assert "files would reach 3/2" in session.call(write("c.py")).text
        session.end()
        assert [decision.id for decision in rig.store.decisions.in_order()] == [*ids, ids[-1] + 1]
        assert rig.store.turns.count() == 4


def test_other_prefixes_keep_their_spending_through_a_file(command, schema, postgres, tmp_path):
    for prefix in ("dsh", "web"):
        with closing(Rig(tmp_path / "unused", f'[broker]\nprefix = "{prefix}"', database=schema)) as rig:
            rig.session().step(input=1_000_000)
    command("--to", "sqlite")
    again = postgres.new_store()
    (tmp_path / "sidecar.toml").write_text(again.toml())
    command("--to", "postgresql")

    for rows in ("key, value FROM state", "prefix, session FROM running", "name FROM prefixes"):
        assert sorted(again.sql(f"SELECT {rows}")) == sorted(schema.sql(f"SELECT {rows}"))


def test_a_target_that_is_not_empty_is_refused(command, file):
    before = contents(file)
    command("--to", "postgresql")
    for target, remedy in (("postgresql", "before any daemon starts"), ("sqlite", "a new one with --file")):
        assert re.search(f"it is not empty .* {remedy}", command("--to", target, status=1))
    assert contents(file) == before


def test_a_missing_source_and_a_running_daemon_are_refused(command, schema, tmp_path):
    for target in ("postgresql", "sqlite"):
        assert "there is no store here" in command("--to", target, status=1)
    with closing(Rig(tmp_path / "unused", database=schema)):
        assert "stop its daemons first: process" in command("--to", "sqlite", status=1)
    assert not (tmp_path / "sidecar.db").exists()


def test_a_copy_that_differs_is_undone(command, file, schema):
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE advice SET note = x'ff'")  # SQLite lets a blob into a column of text
    assert "the copy differs in advice, and was undone" in command("--to", "postgresql", status=1)
    assert schema.sql("SELECT count(*) FROM turns") == [(0,)]


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_a_releases_store_gives_the_same_reports_from_postgresql_under_a_read_only_role(release, sidecar, schema):
    toml = lay_down(release, sidecar)["settings"]
    before = listings(sidecar)
    sidecar.configure(f"{toml}\n{schema.toml()}")
    sidecar.cli("store", "copy", "--to", "postgresql")
    sidecar.paths.store.unlink()

    reader = f"reader_{schema.name}"
    schema.sql(
        f"CREATE ROLE {reader} LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA {schema.name} TO {reader};"
        f" GRANT SELECT ON ALL TABLES IN SCHEMA {schema.name} TO {reader}"
    )
    sidecar.configure(f"{toml}\n{schema.toml(user=reader)}")
    assert listings(sidecar) == before
    assert all(before.values())
