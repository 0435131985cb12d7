"""What is particular to PostgreSQL, in this process."""

import asyncio
import sys
from contextlib import closing

import pytest

from policies.record import Tokens, TurnRecord
from sidecar.demo.tools import write
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.settings import parse
from sidecar.store import Changes, Store, StoreError
from sidecar.store.facts import read_spent_elsewhere
from sidecar.store.history import Selection
from tests.support.postgres import PASSWORD
from tests.support.rig import Rig, Session
from tests.support.waiting import free_port

ODD = ["a\0b", "a", "a\ufdd00b", "'); DROP TABLE turns; --", "\\x00 ? $1 %s", "说明 😀"]


@pytest.fixture
def paths(tmp_path):
    return Paths(tmp_path / "sidecar.toml", tmp_path)


@pytest.fixture
def rigs(tmp_path, schema):
    """Opens a rig for a prefix, on one database."""
    opened = []

    def rig(prefix="dsh", toml=""):
        opened.append(Rig(tmp_path / "unused", f'{toml}\n[broker]\nprefix = "{prefix}"', database=schema))
        return opened[-1]

    yield rig
    for each in opened:
        each.close()


def test_any_text_comes_back_as_it_was_and_keeps_its_own_state(rig):
    rig.configure("[budget]\nmax_files = 1")
    for name in ODD:
        assert not rig.session(name, workspace=f"/{name}").call(write("first")).denied
    rig.restart()
    assert {session for _, session, _ in rig.store.running.all()} == set(ODD)
    assert [key.name for key in rig.store.state.keys("session")] == sorted(ODD)
    for name in ODD:
        session = Session(rig, name, workspace=f"/{name}")
        session.turn = 1
        assert session.call(write("second")).denied
        session.end()
    assert [turn.session for turn in rig.turns()] == ODD
    assert [decision.session for decision in rig.store.decisions.in_order() if decision.command == "deny"] == ODD


def test_figures_take_64_bits(rig):
    record = TurnRecord(at=rig.now, session="s", turn=2**40, total_ms=2**50, tokens=Tokens(total=2**52))
    rig.run(rig.store.commit(Changes(records=[("h", record)])))
    assert rig.db.execute("SELECT sum(turn), sum(tokens) FROM turns").fetchone() == (2**40, 2**52)


def test_a_value_that_cannot_be_held_fails_alone_and_is_not_taken_for_an_outage(rigs):
    rig = rigs()
    record = TurnRecord(at=rig.now, session="huge", turn=2**63)
    with pytest.raises(SidecarError, match="cannot hold this value") as raised:
        rig.run(rig.store.commit(Changes(records=[("h", record)])))
    assert not isinstance(raised.value, StoreError)
    rig.session("short").end()
    assert [turn.session for turn in rig.turns()] == ["short"]


@pytest.mark.skipif(sys.platform != "linux", reason="psycopg traces only on Linux")
def test_a_decision_is_one_round_trip(rigs, tmp_path):
    session = rigs(toml="[budget]\nmax_files = 1").session()
    for name in "ab":
        session.call(write(name))
    wire = session.rig.db.raw.pgconn
    with (tmp_path / "trace").open("w") as trace:
        wire.trace(trace.fileno())
        assert [session.ask(write(name)).denied for name in "ac"] == [False, True]
        wire.untrace()
    assert (tmp_path / "trace").read_text().count("ReadyForQuery") == 2


def test_a_commit_under_an_old_fencing_number_writes_nothing_and_never_returns(rigs, schema):
    rig = rigs()
    schema.sql("UPDATE prefixes SET fence = fence + 1")

    async def commit_until_deposed():
        record = TurnRecord(at=rig.now, session="s", turn=1)
        commit = asyncio.create_task(rig.store.commit(Changes(records=[("h", record)], running={("h", "s"): "b"})))
        cause = await rig.store.lease.hold()
        assert commit.cancel()
        return cause

    assert rig.run(commit_until_deposed()) == "another daemon has taken over"
    assert schema.sql("SELECT session FROM turns UNION SELECT session FROM running") == []


def test_prefixes_have_their_own_state_turns_and_alerts_and_share_the_ledger(rigs):
    toml = '[budget]\nmax_files = 1\n[spend]\nmax_usd_per_prompt = 0.01\n[notify]\nurls = ["json://127.0.0.1:9"]'
    web, data = rigs("web", toml), rigs("web/data", toml)
    first, second = web.session(), data.session()
    assert [session.call(write(session.rig.settings.broker.prefix)).denied for session in (first, second)] == [
        False
    ] * 2
    assert all(session.call(write("more")).denied for session in (first, second, first))
    first.step(input=1_000_000)
    first.end()

    assert (web.store.running.all(), len(data.store.running.all())) == ([], 1)
    assert (bool(web.store.alerts.count()), data.store.alerts.count()) == (True, 0)
    assert len(data.decisions("deny")) == 3
    assert [turn.session for turn in data.turns()] == ["root"]


@pytest.mark.parametrize("cap", ["day", "month", "host_day", "host_month"])
def test_day_and_month_caps_hold_over_all_prefixes(rigs, cap):
    web, data = (rigs(prefix, f"[spend]\nmax_usd_per_{cap} = 0.5") for prefix in ("web", "data"))
    for rig in (web, data):
        assert rig.session().step(input=1_000_000).command == "allow"

    spent = read_spent_elsewhere(data.store)
    assert spent == dict.fromkeys(["2026-12-02", "2026-12", "sidecar/2026-12-02", "sidecar/2026-12"], 300_000_000)
    data.engine.around.facts = type(data.engine.around.facts)(spent_elsewhere=spent)
    assert "$0.60 of $0.50" in data.session("next").step().text
    assert (data.session("other", host="other").step().command == "stop") == ("host" not in cap)


def test_reading_a_database_with_no_store_creates_nothing(schema, paths):
    with Store.open_for(parse(schema.toml()), paths) as store:
        assert list(store.history.turns(Selection())) == []
    assert schema.sql(f"SELECT 1 FROM pg_tables WHERE schemaname = '{schema.name}'") == []
    assert not paths.store.exists()


def test_a_newer_store_and_another_programs_tables_are_refused(postgres, paths):
    newer, foreign = postgres.new_store(), postgres.new_store()
    Store.open_for(parse(newer.toml()), paths, write=True).close()
    newer.sql("UPDATE store_format SET version = 99")
    foreign.sql("CREATE TABLE notes (text text)")
    for schema, cause in ((newer, "format 99, from a newer"), (foreign, "another program's tables")):
        with pytest.raises(SidecarError, match=cause):
            Store.open_for(parse(schema.toml()), paths, write=True)


@pytest.mark.parametrize("saved", [f"{PASSWORD}\n".encode(), f"\ufeff{PASSWORD}\r\n".encode(), None])
def test_the_password_comes_from_a_file_beside_the_settings_or_the_environment(schema, paths, monkeypatch, saved):
    if saved:
        (paths.data / "secret").write_bytes(saved)
    else:
        monkeypatch.setenv("SIDECAR_STORE_PASSWORD", PASSWORD)
    settings = parse(f'[store]\nurl = "{schema.server.url(schema.name)}"\npassword_file = "secret"')
    with closing(Store.open_for(settings, paths, write=True)) as store:
        assert store.location == f"postgresql://admin@127.0.0.1:{schema.server.port}/postgres"


@pytest.mark.parametrize("hosts", ["{up}", "{up},{down}", "{down},{up}"])
def test_a_wrong_password_is_named_as_the_cause_and_not_printed(schema, paths, monkeypatch, hosts):
    up = f"127.0.0.1:{schema.server.port}"
    toml = schema.toml().replace(up, hosts.format(up=up, down=f"127.0.0.1:{free_port()}"))
    monkeypatch.setenv("SIDECAR_STORE_PASSWORD", "a-wrong-one")
    with pytest.raises(StoreError, match=r"refused the login .* check \[store\] url") as raised:
        Store.open_for(parse(toml), paths)
    assert "a-wrong-one" not in str(raised.value)


def test_without_the_driver_the_message_names_the_extra(schema, paths, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(SidecarError, match=r"pip install 'dsh-sidecar\[postgres\]'"):
        Store.open_for(parse(schema.toml()), paths)
