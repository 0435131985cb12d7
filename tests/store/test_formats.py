"""Every release has to open the stores that earlier ones wrote, and lose nothing in them."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from policies.builtin import BUILT_IN
from sidecar.daemon.intake import Acknowledged
from sidecar.demo.tools import bash, write
from sidecar.encoding import encode_json
from sidecar.engine.sessions import SessionState, TreeState
from sidecar.engine.windows import HostState
from sidecar.store.keys import ENGINE
from sidecar.store.pause import Pause
from sidecar.store.schema import FORMATS
from sidecar.store.states import VERSIONS
from tests.store.write_fixture import SETTINGS
from tests.support.rig import Rig, Session

POLICY_STATES = {policy.name: policy.state for policy in BUILT_IN}
ENGINE_STATES = {"host": HostState, "session": SessionState, "tree": TreeState, "global": Pause, "bridge": Acknowledged}


@pytest.fixture(params=range(1, len(FORMATS) + 1))
def dump(request):
    return Path(__file__).with_name(f"format-{request.param}.sql").read_text(encoding="utf-8")


@pytest.fixture
def as_written(dump):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(dump)
        yield db


@pytest.fixture
def rig(dump, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript(dump)
    with closing(Rig(tmp_path / "old.db", SETTINGS)) as opened:
        yield opened


def holds(now, before):
    """Fields may be added. msgspec would drop a renamed one without a word."""
    if isinstance(before, dict):
        return all(key in now and holds(now[key], value) for key, value in before.items())
    if isinstance(before, list):
        return len(now) >= len(before) and all(map(holds, now, before))
    return now == before


def test_every_record_decision_and_answer_is_read_whole(rig, as_written):
    records = [json.loads(text) for (text,) in as_written.execute("SELECT record FROM turns ORDER BY started, turn")]
    decisions = rig.store.decisions.in_order()

    assert len(records) == 2
    assert holds(json.loads(encode_json(rig.turns())), records)
    assert [(d.policy, d.command) for d in decisions] == [("retry", "deny"), ("continue", "followup")]
    assert [(a.decision, a.note) for a in rig.store.advice.latest()] == [("reject", "it's fine")]


def test_every_value_of_state_is_read_whole(rig, as_written):
    for key, stored in as_written.execute("SELECT key, value FROM state"):
        for owner, before in msgspec.msgpack.decode(stored).items():
            if owner == VERSIONS:
                continue
            kind = ENGINE_STATES[key.partition("/")[0]] if owner == ENGINE else POLICY_STATES[owner]
            now = msgspec.msgpack.encode(rig.store.state.row(key).get(owner, kind))
            assert holds(msgspec.msgpack.decode(now), before), (key, owner)


def test_a_turn_that_was_running_goes_on_with_its_counts(rig):
    session = Session(rig, "root")
    session.turn, rig.ids = 2, 1000

    assert "files would reach 3/2" in session.call(write("c.py")).text
    assert not session.call(write("说明.md")).denied
    assert "background" in session.call(bash("make test")).text
    session.step(input=2_500_000)
    assert session.step().command == "stop"
