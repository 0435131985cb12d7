import socket
import subprocess
import sys

import pytest

from sidecar.demo.ports import PORTS, free_port
from sidecar.errors import SidecarError
from tests.support.dsh import ROOT
from tests.support.waiting import until


def test_ports_differ_can_be_listened_on_and_lie_below_those_that_the_system_picks():
    ports = [free_port() for _ in range(20)]
    assert len(set(ports)) == 20
    for port in ports:
        with socket.create_server(("127.0.0.1", port)), socket.create_connection(("127.0.0.1", port)) as client:
            assert client.getsockname()[1] not in PORTS


def test_another_process_cannot_have_a_port_that_was_handed_out():
    port = free_port()
    code = f"from sidecar.demo.ports import free_port; free_port(range({port}, {port + 1}))"
    other = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert f"no port from {port} to {port} is free" in other.stderr


def test_a_port_in_use_is_not_handed_out():
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(SidecarError, match="no port"):
        port = server.getsockname()[1]
        free_port(range(port, port + 1))


def test_a_wait_on_a_process_fails_with_its_log_when_it_exits(tmp_path):
    log = tmp_path / "log"
    with (
        log.open("w") as output,
        subprocess.Popen([sys.executable, "-c", "exit('port taken')"], stderr=output) as process,
        pytest.raises(AssertionError, match=r"exit status 1 while waiting for a server\s+port taken"),
    ):
        until(lambda: False, "a server", process=process, log=log)
