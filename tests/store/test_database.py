import sqlite3
from contextlib import closing

import pytest

from sidecar.errors import SidecarError
from sidecar.store import Store, schema

VERSION = len(schema.FORMATS)
PAGE = 4096


@pytest.fixture
def store(tmp_path):
    path = tmp_path / "a folder?#%" / "sidecar.db"
    with Store.open(path) as opened:
        opened.db.executemany("INSERT INTO state VALUES (?, ?, 0)", [(str(n), bytes(500)) for n in range(100)])
    return path


def test_a_newer_store_is_refused_untouched(store):
    with closing(sqlite3.connect(store)) as db:
        db.execute(f"PRAGMA user_version = {VERSION + 1}")
    before = store.read_bytes()

    for opener in (Store.open, Store.open_to_read):
        with pytest.raises(SidecarError, match=f"format {VERSION + 1}, from a newer"):
            opener(store)
    assert store.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"not a database" * 100,
        lambda content: content[: len(content) // 2],
        lambda content: content[: -2 * PAGE] + bytes(2 * PAGE),
    ],
    ids=["overwritten", "cut short", "zeroed pages"],
)
def test_a_damaged_store_is_reported_and_never_replaced(store, damage):
    damaged = damage(store.read_bytes())
    store.write_bytes(damaged)

    with pytest.raises(SidecarError, match="the store is damaged"):
        Store.open(store, check=True)
    assert store.read_bytes() == damaged


def test_another_programs_database_is_left_alone(tmp_path):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE notes (text)")
    before = path.read_bytes()

    with pytest.raises(SidecarError, match="another program's database"):
        Store.open(path)
    assert path.read_bytes() == before


def test_a_restored_backup_becomes_private(store):
    store.chmod(0o644)
    with Store.open(store) as opened:
        opened.db.execute("DELETE FROM state")
        assert [file.stat().st_mode & 0o777 for file in store.parent.iterdir()] == [0o600] * 3


def test_reading_a_store_that_does_not_exist_creates_nothing(tmp_path):
    with Store.open_to_read(tmp_path / "sidecar.db") as opened:
        assert opened.db.execute("SELECT count(*) FROM turns").fetchone() == (0,)
    assert not list(tmp_path.iterdir())


def test_a_migration_that_fails_changes_nothing(store, monkeypatch):
    monkeypatch.setattr(schema, "FORMATS", (*schema.FORMATS, ("DELETE FROM state", "SELECT nothing_of_the_kind")))
    with pytest.raises(SidecarError):
        Store.open(store)

    with closing(sqlite3.connect(store)) as db:
        assert db.execute("SELECT user_version, count(*) FROM pragma_user_version, state").fetchone() == (VERSION, 100)
