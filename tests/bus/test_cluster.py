"""The shipped NATS settings, on three real nodes."""

import asyncio
import socket
from contextlib import suppress

import pytest

from sidecar.bus.client import BusError, LoginError, connect
from sidecar.protocol.frames import MAX_BYTES
from tests.bus.scenes import folder_of, playing, said
from tests.support.cluster import Cluster
from tests.support.sidecar import Sidecar
from tests.support.waiting import until


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes


def test_long_frames_wills_and_the_status_cross_nodes_and_a_host_forges_none(cluster):
    first, second, third = (node.url for node in cluster.nodes)

    async def scene():
        heard, status = asyncio.Queue(), asyncio.Queue()
        async with connect(cluster.login("sidecar", first), lambda *message: heard.put_nowait(message)) as daemon:
            await daemon.subscribe("dsh/v1/events/+/+")
            await daemon.publish("dsh/v1/status", b"real", retain=True)
            with suppress(BusError):
                will = ("dsh/v1/events/bob/one", b"gone")
                async with connect(cluster.login("bob", second), print, will, retain=False) as bob:
                    for topic in ("#", "dsh/v1/reply/alice/one", "dsh/v1/events/+/+"):
                        with pytest.raises(LoginError):
                            await bob.subscribe(topic)
                    while heard.empty():  # a subscription takes a moment to reach the other nodes
                        await bob.publish("dsh/v1/events/bob/one", b"")
                        await asyncio.sleep(0.05)
                    await bob.publish("dsh/v1/status", b"forged", retain=True)
                    await bob.publish("dsh/v1/events/alice/one", b"forged")
                    await bob.publish("dsh/v1/events/bob/one", b"x" * MAX_BYTES)
                    while not (message := await heard.get())[1]:
                        pass
                    assert (message[0], len(message[1])) == ("dsh/v1/events/bob/one", MAX_BYTES)
                    bob._client._client.socket().shutdown(socket.SHUT_RDWR)
                    await bob.lost()
            assert await heard.get() == will
        async with connect(cluster.login("alice", third), lambda _, payload: status.put_nowait(payload)) as alice:
            await alice.subscribe("dsh/v1/status")
            assert await status.get() == b"real"

    asyncio.run(asyncio.wait_for(scene(), 60))


def test_the_daemon_and_a_bridge_move_on_when_their_node_dies(cluster, tmp_path):
    with Sidecar(tmp_path, cluster) as sidecar:
        sidecar.configure("[bridge]\ndeadline_ms = 60_000")
        sidecar.cli("install")
        sidecar.start()
        with playing(sidecar, "on_cue") as process:
            said(process)
            cluster.nodes[0].kill()
            until(lambda: len(sidecar.logged("ready")) > 1, "the daemon's move")
            for _ in range(3):
                print(file=process.stdin, flush=True)
                said(process)
            process.wait(60)
        until(lambda: not any((folder_of(sidecar) / "spool").iterdir()), "the spool to drain")

        [turn] = sidecar.turns()
        assert (turn["modelCalls"], turn["toolCalls"], turn["reason"]) == (4, 4, "completed")
