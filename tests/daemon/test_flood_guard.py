import asyncio
from types import SimpleNamespace

from sidecar.daemon import flood_guard
from sidecar.daemon.inbox import PER_BRIDGE, Inbox
from sidecar.daemon.transport import MqttTransport
from sidecar.protocol import wire


class Bus:
    def __init__(self):
        self.topics, self.changed = {"e/+/+", "q/+/+"}, asyncio.Event()

    def change_subscriptions(self, add, remove):
        self.topics = (self.topics | add) - remove
        self.changed.set()


def test_the_others_are_named_while_one_is_shut_out_and_then_it_is_heard_again(monkeypatch):
    monkeypatch.setattr(flood_guard, "BLOCK_S", 0)

    async def scene():
        gate = flood_guard.FloodGuard(bus := Bus(), "e/", "q/")
        assert gate.admits("e/a/quiet", "a/quiet") and gate.admits("e/a/loud", "a/loud")
        for _ in range(flood_guard.EXCESS - 1):
            gate.dropped("e/a/loud")
        assert bus.topics == {"e/+/+", "q/+/+"}

        gate.dropped("e/a/loud")
        assert not gate.admits("e/a/loud", "a/loud")
        assert gate.admits("q/b/new", "b/new")
        assert bus.topics == {"e/a/quiet", "e/b/new", "q/+/+"}

        bus.changed.clear()
        await bus.changed.wait()
        assert bus.topics == {"e/+/+", "q/+/+"}
        assert gate.admits("e/a/loud", "a/loud")

    asyncio.run(scene())


def test_the_frames_of_a_bridge_that_is_shut_out_stop_waiting():
    inbox, topics = Inbox(), wire.Topics("dsh")

    async def scene():
        status, store = SimpleNamespace(current=wire.Status(True)), SimpleNamespace(confirm=None)
        runtime = SimpleNamespace(inbox=inbox, status=status, store=store)
        transport = MqttTransport(runtime, None, SimpleNamespace(prefix="dsh", username="a"))
        transport._flood_guard, transport._presence.up = (
            flood_guard.FloodGuard(Bus(), topics.events, topics.query),
            True,
        )
        transport._receive(topics.events + "a/quiet", b"question")
        for _ in range(PER_BRIDGE + flood_guard.EXCESS + 1):
            transport._receive(topics.events + "a/loud", b"noise")

    asyncio.run(scene())
    assert inbox.take() == [("a/quiet", b"question")]
    assert len(inbox) == 0
