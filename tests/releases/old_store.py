"""The store that a release's daemon wrote, and what that release's commands read from it."""

import csv
import sqlite3
from contextlib import closing

import msgspec

from tests.releases.clock import DAY_MS, Shift
from tests.releases.compare import losses

LISTINGS = ("turns --all", "decisions --all", "report --all", "advice")


def lay_down(release, sidecar):
    """Gives a sidecar the release's store and settings, as if that daemon had been killed a moment ago.

    Returns the release's `store.json`, with its times moved as the store's were.
    """
    recorded = release.read("store")
    shift = Shift(recorded["paused_until"] - DAY_MS)  # the pause, of one day, came just before the kill
    sidecar.configure(shift(recorded["settings"]))
    with closing(sqlite3.connect(sidecar.paths.store)) as db:
        db.executescript((release.folder / "store.sql").read_text(encoding="utf-8"))
        with db:
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                rows = db.execute(f"SELECT * FROM {table}").fetchall()
                db.execute(f"DELETE FROM {table}")
                for row in rows:
                    marks = ", ".join("?" * len(row))
                    db.execute(f"INSERT INTO {table} VALUES ({marks})", [_moved(cell, shift) for cell in row])
        db.execute("PRAGMA journal_mode = WAL")
    sidecar.paths.store.chmod(0o600)
    return shift(recorded)


def _moved(cell, shift):
    return msgspec.msgpack.encode(shift(msgspec.msgpack.decode(cell))) if isinstance(cell, bytes) else shift(cell)


def listings(sidecar):
    return {command: sidecar.json(*command.split()) for command in LISTINGS}


def spreadsheet(sidecar):
    return list(csv.reader(sidecar.cli("turns", "--all", "--csv").stdout.splitlines()))


def listing_losses(old, new):
    """Lines of a type that the release did not have are additions."""
    found = []
    for command, lines in old.items():
        types = {line.get("type") for line in lines}
        found += losses(lines, [line for line in new[command] if None in types or line["type"] in types], command)
    return found
