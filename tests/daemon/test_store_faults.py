import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tests.daemon.peer import Peer, opening, verdicts, write
from tests.support.waiting import program, until


def test_a_locked_store_is_reported_and_the_frame_counts_once_when_it_is_free(sidecar, peer):
    peer.send(*opening(), *(write(f"f{n}") for n in range(11)))
    last = write("f11")
    with closing(sqlite3.connect(sidecar.paths.store)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "locked by another program" in peer.send(last)["error"]
        assert "locked by another program" in peer.resend(last)["error"]
        assert "locked" in sidecar.ask("ping")["store_fault"]

    until(lambda: sidecar.logged("store_recovered"), "a recovery with no frame to prompt it")
    assert verdicts(peer.resend(last)) == ["allow"]
    assert verdicts(peer.send(write("f12"))) == ["deny"]
    [failure] = sidecar.logged("store_failed")
    assert (failure["level"], failure["on_failure"]) == ("error", "allow")


@pytest.fixture
def small_disk(mosquitto, sidecar, tmp_path):
    """Starts the daemon with its data on a file system of 2 MiB, and gives a path on that."""
    data = tmp_path / "disk"
    data.mkdir()
    confined = (program("bwrap"), "--dev-bind", "/", "/", "--size", str(2 << 20), "--tmpfs", data, "--die-with-parent")
    sidecar.command = (*confined, *sidecar.command, "--config", sidecar.paths.settings)
    [daemon] = psutil.Process(sidecar.start({"SIDECAR_HOME": str(data)}).process.pid).children()
    return Path(f"/proc/{daemon.pid}/root{data}")


def test_a_full_disk_is_reported_and_the_daemon_recovers_when_there_is_room(mosquitto, sidecar, small_disk):
    with Peer(sidecar.login()) as peer:
        peer.send(*opening(), *(write(f"f{n}") for n in range(11)))
        with suppress(OSError):
            (small_disk / "filler").write_bytes(bytes(2 << 20))
        last = write("f11")
        assert "disk is full" in peer.send(last)["error"]
        assert "disk is full" in until(lambda: sidecar.logged("store_failed"))[0]["cause"]

        (small_disk / "filler").unlink()
        assert verdicts(peer.resend(last)) == ["allow"]
        assert verdicts(peer.send(write("f12"))) == ["deny"]
    assert len(sidecar.logged("store_recovered")) == 1


def test_damage_found_while_running_is_reported_and_spares_other_sessions(sidecar, peer):
    with closing(sqlite3.connect(sidecar.paths.store)) as other, other:
        other.execute("INSERT INTO state VALUES ('session/sidecar/torn', x'c1', unixepoch() * 1000)")

    assert "the store is damaged" in peer.send(*opening(session="torn"))["error"]
    with Peer(sidecar.login(), "another") as another:
        assert verdicts(another.send(*opening(), write("a"))) == ["allow"]
    assert "damaged" in sidecar.ask("ping")["store_fault"]
    assert sidecar.sql("SELECT value FROM state WHERE key GLOB '*torn'") == [{"value": b"\xc1"}]
