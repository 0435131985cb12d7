"""A plugin's policy that never returns, or always raises, is set aside and reported while the rest guard."""

import json

import pytest

from tests.daemon.peer import Peer, opening, verdicts, write
from tests.support.waiting import until

PLUGIN = """
import itertools, time
from msgspec import Struct
from policies import Policy, Table, ToolCall

class State(Struct, frozen=True):
    pass

def decide(settings, state, event):
    {body}

POLICY = Policy("broken", decide, Table, State, (ToolCall,))
"""


def start_with(sidecar, tmp_path, body):
    """Returns the login, which this process could not read from settings that name a plugin it lacks."""
    login = sidecar.login()
    info = tmp_path / "plugin/broken-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[dsh_sidecar.policies]\nbroken = broken:POLICY\n")
    (info.parent / "broken.py").write_text(PLUGIN.format(body=body))
    sidecar.env["PYTHONPATH"] = str(info.parent)
    sidecar.configure('plugins = ["broken"]\n[budget]\nmax_files = 6')
    sidecar.start()
    return login


def assert_set_aside(sidecar, reply, cause):
    assert verdicts(reply) == ["allow"] * 6 + ["deny"]
    doctor = sidecar.cli("doctor", "--quick", check=False)
    assert doctor.returncode == 1
    assert f"the policy broken is set aside: {cause}" in " ".join(doctor.stdout.split())


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("while True: pass", "it did not return"),
        ("time.sleep(10**6)", "it did not return"),
        ("1 / 0", "it raised ZeroDivisionError on 5 events in a row"),
    ],
)
def test_the_rest_guard_and_doctor_says_why(sidecar, tmp_path, body, cause):
    with Peer(start_with(sidecar, tmp_path, body)) as peer:
        assert_set_aside(sidecar, peer.send(*opening(), *(write(f"f{n}") for n in range(7))), cause)


def test_one_that_no_signal_reaches_ends_the_daemon_and_the_next_one_sets_it_aside(sidecar, tmp_path):
    frame = [*opening(), *(write(f"f{n}") for n in range(7))]
    with Peer(login := start_with(sidecar, tmp_path, "sum(itertools.repeat(1))")) as peer:
        peer.publish(json.dumps({"seq": 1, "events": frame}))
        until(lambda: not sidecar.running, "the daemon to give up")
    sidecar.start()
    with Peer(login) as peer:
        assert_set_aside(sidecar, peer.send(*frame), "it did not return")
