"""The store's file is deleted or replaced under a running daemon."""

import shutil

import pytest

from sidecar.store import Store
from tests.daemon.peer import Peer, event, opening, verdicts, write
from tests.support.waiting import until


def delete(*suffixes):
    return lambda store: [store.with_name(store.name + suffix).unlink() for suffix in suffixes]


def replace(store):
    with Store.open(other := store.parent.parent / "other.db") as opened:
        opened.db.execute("INSERT INTO state (key, value, touched) VALUES ('another', x'80', 0)")
    other.replace(store)


HARMS = {
    "the file": delete(""),
    "its log": delete("-wal"),
    "its folder": lambda store: shutil.rmtree(store.parent),
    "replaced": replace,
}


@pytest.mark.parametrize("harm", HARMS)
def test_it_is_put_back_whole_and_the_doctor_says_so(sidecar, mosquitto, harm):
    store, settings = sidecar.paths.store, sidecar.paths.settings.read_bytes()
    with Peer(sidecar.start().login()) as peer:
        peer.send(*opening(session="done"), event("turn_end", session="done", reason="completed"))
        peer.send(*opening(), *(write(f"f{n}") for n in range(10)))
        HARMS[harm](store)
        peer.send(write("f10"))
        until(lambda: sidecar.logged("store_put_back"), "the daemon to notice")
        sidecar.paths.settings.write_bytes(settings)
        peer.send(write("f11"))
        assert "which put it back whole" in " ".join(sidecar.cli("doctor", check=False).stdout.split())

        sidecar.kill()
        sidecar.start()
        assert verdicts(peer.send(write("f12"))) == ["deny"]
    assert [turn["session"] for turn in sidecar.turns()] == ["done"]
    assert store.stat().st_mode & 0o777 == 0o600
    found = list(store.parent.glob("sidecar.db.found-*"))
    assert len(found) == (harm == "replaced")
    for file in found:
        with Store.open(file, check=True) as other:
            assert other.db.execute("SELECT key FROM state").fetchall() == [("another",)]


def test_it_is_put_back_if_the_daemon_is_stopped_at_once(sidecar):
    with Peer(sidecar.start().login()) as peer:
        peer.send(*opening(), event("turn_end", reason="completed"))
    sidecar.paths.store.unlink()
    assert sidecar.stop() == 0
    assert len(sidecar.turns()) == 1
