"""What a release stored opens whole."""

import json

import pytest

from tests.daemon.peer import Peer
from tests.releases.compare import losses
from tests.releases.old_store import lay_down, listing_losses, listings, spreadsheet
from tests.releases.traffic import kinds


@pytest.fixture
def recorded(release, sidecar):
    return lay_down(release, sidecar)


def assert_whole(sidecar, recorded):
    assert listing_losses(recorded["listings"], listings(sidecar)) == []
    columns = len(recorded["csv"][0])
    assert losses(recorded["csv"], [row[:columns] for row in spreadsheet(sidecar)]) == []


def test_commands_read_it_before_a_daemon_has_run_and_leave_it_as_it_is(sidecar, recorded):
    before = sidecar.paths.store.read_bytes()
    assert_whole(sidecar, recorded)

    assert sidecar.paths.store.read_bytes() == before
    assert not any(log.stat().st_size for log in sidecar.home.glob("*-wal"))


def test_commands_read_the_same_once_a_daemon_has_opened_it(sidecar, recorded):
    status = sidecar.start().ask("ping")["status"]
    assert (status["paused"], status["paused_until"]) == (True, recorded["paused_until"])
    assert sidecar.stop() == 0

    assert_whole(sidecar, recorded)


def test_a_running_turn_goes_on_from_the_same_counts_and_tallies(sidecar, recorded):
    sidecar.start().ask("resume")
    ids = {}
    with Peer(sidecar.login()) as peer:
        for exchange in recorded["sequel"]:
            for event in exchange["frame"].get("events", ()):
                if "decisions" in event:
                    event["decisions"] = [ids.get(decision, decision) for decision in event["decisions"]]
            peer.publish(json.dumps(exchange["frame"]))
            reply = peer.reply()
            assert kinds(reply) == kinds(exchange["reply"]), exchange
            for then, now in zip(exchange["reply"].get("commands", ()), reply.get("commands", ()), strict=True):
                ids.update(zip(then.get("decisions", ()), now.get("decisions", ()), strict=True))
        found = listings(sidecar)

    assert listing_losses(counts(recorded["listings_after_sequel"]), counts(found)) == []
    assert sidecar.logged("state_unreadable") == []


def counts(listed):
    """Without what a new record may give otherwise: its wording, changed defaults, times that the daemon's own clock
    can set, and the alerts that are raised among its decisions, which move their ids."""
    listed = {command: [line for line in lines if line.get("command") != "alert"] for command, lines in listed.items()}
    free = {"id", "text", "suggestion", "at", "startedAt", "settings"}
    return {
        command: [{key: value for key, value in line.items() if key not in free} for line in lines]
        for command, lines in listed.items()
    }
