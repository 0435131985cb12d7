"""The reports of hosts that have joined a team, over Mosquitto with the shipped ACL."""

import asyncio

import pytest

from policies.record import TurnRecord
from sidecar.client import ask
from sidecar.days import now_ms
from sidecar.encoding import encode_json
from sidecar.errors import SidecarError
from sidecar.reports.report_source import PAGE_BYTES
from sidecar.store import Store
from sidecar.store.history import FIRST
from tests.daemon.peer import Peer, event, opening, question, verdicts
from tests.support.sidecar import Sidecar
from tests.team.conftest import server, team  # noqa: F401 - fixtures

SETTINGS = """timezone = "Asia/Kathmandu"
[spend]
max_usd_per_host_day = 2
[prices.models]
dollar = { input = 1, output = 1 }
"""


def joined(folder, broker, name):
    host = Sidecar(folder / name)
    login = ("--username", name, "--password-file", broker.password_file, "--ca-file", broker.ca_file)
    host.cli("install", "--url", broker.url, *login)
    return host


def spend(peer, session, dollars):
    """The verdict on the step that follows."""
    done = event("model_done", session=session, model="dollar", ms=1, input=round(dollars * 1_000_000))
    reply = peer.send(*opening(session=session), done, question("step", session=session, model="dollar"))
    peer.send(event("turn_end", session=session, reason="completed"))
    return verdicts(reply)


def test_one_host_reaches_its_cap_while_another_goes_on_and_each_reads_only_its_own(team, server, tmp_path):  # noqa: F811
    server.configure(SETTINGS)
    alice, bob = (joined(tmp_path, team, name) for name in ("alice", "bob"))
    alice.configure("[spend]\nmax_usd_per_host_day = 99")
    bob.paths.settings.unlink()
    with Peer(team.login("alice")) as hers, Peer(team.login("bob")) as his:
        assert (spend(hers, "hers", 3), spend(his, "his", 0.5)) == (["stop"], ["allow"])

    assert [reader.json("summary")[-1]["costUsd"] for reader in (alice, bob)] == [3, 0.5]
    assert "on the daemon's machine" in alice.cli("night", "--usd", "1", check=False).stderr

    def spent(reader):
        lines = reader.json("report")
        hosts = [(line["host"], line["costUsd"]) for line in lines if line["type"] == "host"]
        return hosts, [(line["host"], line["spentUsd"], line["limitUsd"]) for line in lines if line["type"] == "cap"]

    assert spent(server) == ([("alice", 3), ("bob", 0.5)], [("alice", 3, 2), ("bob", 0.5, 2)])
    assert spent(alice) == ([("alice", 3)], [("alice", 3, 2)])
    assert spent(bob) == ([("bob", 0.5)], [("bob", 0.5, 2)])
    for command in ("turns", "decisions"):
        assert alice.json(command) == server.json(command, "--host", "alice") != []
    text = " ".join(alice.cli("report").stdout.split())
    assert "host alice (Asia/Kathmandu)" in text and "has no effect: this host has joined a team" in text
    listed = bob.cli("turns").stdout
    assert " his" in listed and "hers" not in listed and "no effect" not in listed
    assert bob.json("decisions") == bob.json("turns", "--session", "hers") == []
    assert "sees only its own" in bob.cli("turns", "--host", "alice", check=False).stderr

    def as_bob(name, *arguments):
        return asyncio.run(ask(team.login("bob"), "books", {"question": name, "arguments": arguments}))

    assert [turn["session"] for _, turn in as_bob("turns", {}, FIRST)] == ["his"]
    assert as_bob("sessions_starting", "h", 9) == ["his"]
    assert "alice" not in str([as_bob("summed", 0, 2**50, {}), as_bob("caps", {})])
    with pytest.raises(SidecarError, match="does not know that question"):
        as_bob("_own", {})

    with Store.open(server.paths.store) as store, store.transaction():
        store.turns.save_all(("bob", TurnRecord(at=now_ms(), session="many", turn=n)) for n in range(1000))
    assert len(encode_json(as_bob("turns", {}, FIRST))) < PAGE_BYTES * 1.1
    assert [turn["turn"] for turn in bob.json("turns", "--session", "many")] == list(range(1000))

    server.stop()
    assert "whose daemon holds its records" in bob.cli("report", check=False).stderr
    assert not bob.paths.store.exists()
