import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest

from sidecar.bus.client import LoginError, connect
from sidecar.client import ask
from sidecar.errors import SidecarError
from tests.daemon.peer import opening, write


class Member:
    """A login that subscribes to everything, and keeps what the broker lets it hear."""

    def __init__(self, name):
        self.name, self.heard, self.answered = name, [], asyncio.Event()

    async def join(self, stack, team):
        self.bus = await stack.enter_async_context(connect(team.login(self.name), self.receive))
        await self.bus.subscribe("#")
        await self.settle()
        return self

    def receive(self, topic, payload):
        message = json.loads(payload)
        if "id" in message:
            self.answered.set()
        else:
            self.heard.append((topic, message))

    async def settle(self):
        """The broker keeps order, so after a round trip all that came before it has been delivered or dropped."""
        self.answered.clear()
        await self.bus.publish(f"dsh/v1/query/{self.name}/one", b'{"id":1,"query":"ping"}')
        await self.answered.wait()

    async def send(self, as_login, *events):
        await self.bus.publish(f"dsh/v1/events/{as_login}/one", json.dumps({"seq": 1, "events": events}).encode())
        await self.settle()


def test_a_host_can_neither_read_nor_forge_what_is_not_its_own(team, server):
    async def scene():
        async with AsyncExitStack() as stack:
            alice, bob = [await Member(name).join(stack, team) for name in ("alice", "bob")]
            await bob.send("alice", *opening(session="forged"))
            await bob.bus.publish("dsh/v1/reply/alice/one", b'{"seq":99}')
            await bob.bus.publish("dsh/v1/status", b'{"up":false}', retain=True)
            await bob.bus.publish("dsh/v1/query/sidecar/one", b'{"id":2,"query":"pause"}')
            await bob.settle()
            await alice.send("alice", *opening(session="real"), write("secret", session="real"))
            while len(alice.heard) < 2:
                await alice.settle()
            await bob.settle()
            return alice.heard, bob.heard

    (status, reply), heard_by_bob = asyncio.run(scene())

    assert (status[0], status[1]["up"]) == ("dsh/v1/status", True)
    assert (reply[0], reply[1]["seq"], reply[1]["commands"][0]["command"]) == ("dsh/v1/reply/alice/one", 1, "allow")
    assert heard_by_bob == [status]
    assert server.sql("SELECT host, session FROM running") == [{"host": "alice", "session": "real"}]
    assert not server.ask("ping")["status"].get("paused")


def test_strangers_are_refused_and_a_host_cannot_pause_the_team(team, server):
    alice = team.login("alice")
    for stranger in ({"username": None, "password": None}, {"password": "x"}, {"username": "carol"}):
        with pytest.raises(LoginError):
            asyncio.run(ask(replace(alice, **stranger), "ping"))
    with pytest.raises(SidecarError, match="takes the daemon's own login"):
        asyncio.run(ask(alice, "pause"))
