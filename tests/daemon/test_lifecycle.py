import asyncio
import json
import signal
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from policies.facts import DAY_MS
from sidecar.bus.client import LoginError
from sidecar.client import ask
from sidecar.days import now_ms
from sidecar.store import Store
from tests.daemon.peer import Peer, event, opening, verdicts, write
from tests.support.sidecar import Sidecar
from tests.support.waiting import until


def test_sigterm_answers_what_it_stores_and_exits_0(broker, sidecar, peer):
    for turn in range(1, 4):
        events = [*opening(turn=turn), *[event("model_retry", turn=turn)] * 1000]
        peer.publish(json.dumps({"seq": turn, "events": [*events, event("turn_end", turn=turn, reason="completed")]}))
    assert peer.reply() == {"seq": 1}

    assert sidecar.stop(signal.SIGTERM) == 0
    stored = sidecar.turns()
    assert [peer.reply()["seq"] for _ in stored[1:]] == [turn["turn"] for turn in stored[1:]]
    assert {turn["retries"] for turn in stored} == {1000}
    assert json.loads(sidecar.log_file.read_text().splitlines()[-1])["event"] == "stopped"


def test_a_second_daemon_on_the_same_store_or_port_refuses_and_says_why(sidecar, peer, tmp_path):
    same_store = sidecar.cli("run", check=False, timeout=60)
    same_port = sidecar.cli(
        "run", "--config", sidecar.paths.settings, check=False, timeout=60, env={"SIDECAR_HOME": str(tmp_path / "b")}
    )

    assert same_store.returncode == same_port.returncode == 1
    assert f"another daemon (process {sidecar.process.pid}) already uses the store" in same_store.stderr
    assert f"cannot listen on 127.0.0.1:{sidecar.port}" in same_port.stderr
    assert verdicts(peer.send(*opening(), write("a"))) == ["allow"]


def test_a_second_daemon_on_the_same_prefix_refuses_until_the_first_is_gone(mosquitto, sidecar, peer, tmp_path):
    with Sidecar(tmp_path / "second", mosquitto) as second:
        refused = second.cli("run", check=False, timeout=60)
        assert refused.returncode == 1
        assert "another daemon already serves the topic prefix dsh" in refused.stderr
        assert sidecar.ask("ping")["status"]["up"]

        sidecar.kill()
        second.start()
        assert verdicts(peer.send(*opening(), write("a"))) == ["allow"]


def test_the_daemon_waits_for_a_broker_that_is_away(mosquitto, sidecar):
    sidecar.start()
    mosquitto.kill()
    until(lambda: sidecar.logged("broker_away"))
    mosquitto.start()

    until(lambda: len(sidecar.logged("ready")) == 2)
    with Peer(sidecar.login()) as peer:
        assert verdicts(peer.send(*opening(), write("a"))) == ["allow"]


def test_anonymous_and_wrong_logins_are_refused(broker, sidecar):
    login = sidecar.start().login()
    for stranger in ({"username": None, "password": None}, {"password": None}, {"password": "x"}, {"username": "x"}):
        with pytest.raises(LoginError):
            asyncio.run(ask(replace(login, **stranger), "ping"))
    assert sidecar.ask("ping")["status"]["up"]


def test_the_daemon_prunes_old_records_and_closes_the_turns_of_silent_bridges(sidecar, peer):
    sidecar.configure("[retention]\nrecord_days = 400")
    old = {"session": "old", "at": now_ms() - 401 * DAY_MS}
    peer.send(*opening(**old), event("turn_end", reason="completed", **old), *opening(session="left open"))
    sidecar.stop()
    with closing(sqlite3.connect(sidecar.paths.store)) as db, db:
        db.execute("UPDATE state SET touched = touched - ?", (DAY_MS,))

    sidecar.start()
    until(lambda: sidecar.logged("pruned"))
    assert [(turn["session"], turn["reason"]) for turn in sidecar.turns(1)] == [("left open", "interrupted")]


@pytest.mark.parametrize("cause", ["from a newer dsh-sidecar", "the store is damaged"])
def test_a_store_that_cannot_be_used_stops_the_start_and_stays_as_it_is(sidecar, cause):
    store = sidecar.paths.store
    with Store.open(store) as opened:
        opened.db.execute("PRAGMA user_version = 999")
    if "damaged" in cause:
        store.write_bytes(store.read_bytes()[50:])
    before = store.read_bytes()

    refused = sidecar.cli("run", check=False, timeout=60)
    assert refused.returncode == 1
    assert f"{store}: " in refused.stderr
    assert cause in refused.stderr
    assert store.read_bytes() == before
