import os
import re
import shlex
import socket
import subprocess
import tempfile
import time

import pytest

from tests.support.dsh import ROOT


@pytest.fixture
def channel():
    # A socket's path may have about 100 bytes, which pytest's own folders can exceed.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"{folder}/notify")
        listener.settimeout(30)
        yield listener


def heard(channel, key):
    """The next message that has this key."""
    deadline = time.monotonic() + 30
    while key not in (message := dict(line.split("=", 1) for line in channel.recv(4096).decode().split("\n"))):
        assert time.monotonic() < deadline, f"no {key}"
    return message


def test_systemd_hears_of_the_start_the_watchdog_a_pause_a_reload_and_the_stop(sidecar, channel):
    sidecar.start(env={"NOTIFY_SOCKET": channel.getsockname(), "WATCHDOG_USEC": "3000000"})
    assert heard(channel, "READY") == {"READY": "1", "STATUS": "guarding"}
    assert [heard(channel, "WATCHDOG") for _ in range(2)] == [{"WATCHDOG": "1"}] * 2

    sidecar.ask("pause")
    assert heard(channel, "STATUS")["STATUS"].startswith("paused")

    for scope in ("user", "system"):
        reload = re.search(r"(?m)^ExecReload=(.*)", (ROOT / f"systemd/{scope}/dsh-sidecar.service").read_text())[1]
        before = time.monotonic_ns() // 1000
        subprocess.run(shlex.split(reload), env=os.environ | {"MAINPID": str(sidecar.process.pid)}, check=True)
        assert int(heard(channel, "RELOADING")["MONOTONIC_USEC"]) >= before
        assert heard(channel, "READY")["READY"] == "1"
    assert len(sidecar.logged("settings_reloaded")) == 2

    assert sidecar.stop() == 0
    assert heard(channel, "STOPPING") == {"STOPPING": "1"}
