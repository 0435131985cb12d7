"""Who can reach the gateway, and what it makes of bad requests."""

import socket
import subprocess

from sidecar.host.gateway.hook_folder import gateway_answers
from sidecar.host.gateway.server import MAX_BODY_BYTES
from tests.support.waiting import program

NOBODY = 65534


def status_of(folder, path, body):
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(30)
        channel.connect(str(folder / "socket"))
        channel.sendall(f"POST {path} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
        return int(channel.recv(64).split()[1])


def test_another_user_cannot_connect_even_if_the_folders_around_it_are_open(sidecar, folder):
    gateway = sidecar.start().home / "gateway"
    for each in (folder, sidecar.home):
        each.chmod(0o755)
    connect = "socket(S, AF_UNIX, SOCK_STREAM, 0); connect(S, sockaddr_un($ARGV[0])) or die $!"
    command = [program("perl"), "-MSocket", "-e", connect, gateway / "socket"]

    own, other = (subprocess.run(command, user=user, capture_output=True, text=True, env={}) for user in (0, NOBODY))

    assert own.returncode == 0
    assert "Permission denied" in other.stderr


def test_bad_requests_are_refused_and_not_quoted_in_the_log(sidecar):
    for name in ("claude-code", "codex"):
        sidecar.cli("install", "--harness", name)
    gateway = sidecar.start().home / "gateway"

    for path in ("/claude-code", "/codex"):
        for body in (b"secret", b'{"pid": "secret"}', b"[" * 10**6, b"\xff"):
            assert status_of(gateway, path, body) == 400
        assert status_of(gateway, path, b" " * (MAX_BODY_BYTES + 1)) == 413
    assert status_of(gateway, "/other", b"{}") == 404

    assert gateway_answers(gateway)
    assert "secret" not in sidecar.log_file.read_text()
