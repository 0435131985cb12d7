import asyncio
import socket
import threading
from contextlib import contextmanager

import pytest

from sidecar.client import ask
from sidecar.demo.model import calls
from sidecar.demo.tools import write as write_tool
from tests.daemon.peer import opening, verdicts, write
from tests.support.dsh import denied
from tests.support.waiting import until


def field(data):
    return len(data).to_bytes(2) + data


def packet(kind, body):
    assert len(body) < 128
    return bytes([kind, len(body)]) + body


def publish(topic, payload):
    return packet(0x30, field(topic.encode()) + payload)


@contextmanager
def raw_client(login):
    """A socket that has logged in, for what no well-behaved client would send."""
    with socket.create_connection(login.address) as line:
        names = b"".join(field(text.encode()) for text in ("raw", login.username, login.password))
        line.sendall(packet(0x10, field(b"MQTT") + b"\x04\xc2\x00\x00" + names))
        assert line.recv(4) == b"\x20\x02\x00\x00"
        yield line


@contextmanager
def flooding(sidecar, topic, payload):
    over = threading.Event()

    def flood():
        with raw_client(sidecar.login()) as line:
            while not over.wait(0.01):
                line.sendall(publish(topic, payload) * 500)

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        until(lambda: sidecar.logged("flood"))
        yield
    finally:
        over.set()
        thread.join()


@pytest.mark.parametrize(
    ("topic", "payload"),
    [
        ("dsh/v1/events/sidecar/broken", b'{"seq":1}'),
        ("dsh/v1/events/sidecar/bad name", b"{}"),
        ("dsh/v1/query/sidecar/broken", b'{"id":1,"query":"ping"}'),
    ],
)
def test_a_flood_is_shut_out_and_a_known_bridge_is_still_served(broker, sidecar, peer, topic, payload):
    peer.send(*opening())
    with flooding(sidecar, topic, payload):
        assert verdicts(peer.send(write("a"))) == ["allow"]
    assert {line["topic"] for line in sidecar.logged("flood")} == {topic}


def test_a_dsh_that_starts_during_a_flood_is_guarded(broker, guard, dsh, model):
    guard.configure("[bridge]\ndeadline_ms = 5000\n[budget]\nmax_files = 1")
    with flooding(guard, "dsh/v1/events/sidecar/broken", b'{"seq":1}'):
        result = dsh.sdk().run(model.script("go", [calls(write_tool("a"), write_tool("b"))]))
    assert denied(result) == [False, True]


def test_clients_that_connect_at_the_same_moment_are_all_served(sidecar):
    login = sidecar.start().login()

    async def crowd():
        return await asyncio.gather(*(ask(login, "ping") for _ in range(60)))

    assert [answer["status"]["up"] for answer in asyncio.run(crowd())] == [True] * 60
