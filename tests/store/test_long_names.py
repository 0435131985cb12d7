"""Paths of the most characters that the wire takes, which do not compress."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import UTC
from pathlib import Path

import pytest

from policies.facts import DAY_MS
from sidecar.demo.tools import bash
from sidecar.paths import Paths
from sidecar.settings import parse
from sidecar.store import Store
from sidecar.store.copying import copy
from sidecar.store.history import Selection
from sidecar.store.keys import state_key
from sidecar.store.long_names import LONGEST
from sidecar.store.sums import day_of
from tests.support.rig import Rig


def noise(length):
    return "".join(map(chr, random.Random(length).choices(range(0x20000, 0x2A000), k=length)))


ONE, OTHER = (f"/{noise(4094)}{last}" for last in "ab")


def test_projects_that_differ_only_at_the_end_keep_their_own_caps_records_and_sums(rig):
    rig.configure("[spend]\nmax_usd_per_project_day = 0.5")
    for name, project in (("first", ONE), ("second", ONE), ("other", OTHER)):
        session = rig.session(name, workspace=project)
        assert session.step(input=1_000_000).command == "allow"
        session.end()
    rig.restart()

    assert [rig.session(p[-1], workspace=p).step().command for p in (ONE, OTHER)] == ["stop", "allow"]
    history, day = rig.store.history, day_of(rig.now)
    assert [(turn.session, turn.project) for turn in history.turns(Selection(projects=(OTHER,)))] == [("other", OTHER)]
    assert [count.command for count in history.count_decisions(Selection(projects=(ONE,)))] == ["stop"]
    assert sorted(history.projects(None)) == [ONE, OTHER]
    groups = history.summed(day, day + DAY_MS, Selection(), UTC).groups
    assert {name: totals.turns for kind, name, totals in groups if kind == "project"} == {ONE: 2, OTHER: 1}


@pytest.mark.parametrize("project", [ONE, f"/{noise(LONGEST - 1)}", f"/{noise(LONGEST // 4 - 1)}"], ids=len)
def test_the_longest_of_every_name_fits_together(tmp_path, schema, project):
    letters = "".join(random.Random(1).choices("abcdefghijklmnopqrstuvwxyz0123456789", k=576))
    host, *parts = (letters[start : start + 64] for start in range(0, 576, 64))
    with closing(Rig(tmp_path / "unused", f'[broker]\nprefix = "{"/".join(parts)}"', database=schema)) as rig:
        names = {"parent": noise(255), "job": noise(254), "harness": noise(250)}
        session = rig.session(noise(256), workspace=project, host=host, **names)
        session.step(model=noise(253), provider=noise(252), input=1)
        session.call((noise(251), {}), ms=5)
        session.call(bash("make"), ms=600_000)
        session.end()
        assert [(turn.project, turn.harness) for turn in rig.turns()] == [(project, names["harness"])]


@pytest.mark.sqlite_only
def test_a_released_store_with_such_a_project_is_copied_to_postgresql(tmp_path, schema):
    with closing(sqlite3.connect(file := tmp_path / "sidecar.db")) as db, db:
        db.executescript(Path(__file__).with_name("format-1.sql").read_text(encoding="utf-8"))
        for number, record in db.execute("SELECT id, record FROM turns").fetchall():
            moved = json.dumps(json.loads(record) | {"project": ONE})
            db.execute("UPDATE turns SET project = ?, record = ? WHERE id = ?", (ONE, moved, number))
        db.execute("INSERT INTO state VALUES (?, x'81a16101', 0)", (f"project/host/{ONE}",))

    class Quiet:
        begin = advance = staticmethod(lambda *_: None)

    settings = parse(schema.toml())
    with Store.open_to_read(file) as old, Store.open_for(settings, Paths(file, tmp_path), write=True) as new:
        copy(old.database, new.database, Quiet())
        assert [turn.project for turn in new.history.turns(Selection(projects=(ONE,)))] == [ONE, ONE]
        assert list(new.state.row(state_key("project", "host", ONE)).values) == ["a"]
