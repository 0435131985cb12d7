import asyncio

from sidecar.daemon import floodgate


class Bus:
    def __init__(self):
        self.topics, self.changed = {"e/+/+", "q/+/+"}, asyncio.Event()

    def change_subscriptions(self, add, remove):
        self.topics = (self.topics | add) - remove
        self.changed.set()


def test_the_others_are_named_while_one_is_shut_out_and_then_it_is_heard_again(monkeypatch):
    monkeypatch.setattr(floodgate, "SHUT_S", 0)

    async def scene():
        gate = floodgate.Floodgate(bus := Bus(), "e/", "q/")
        assert gate.admits("e/a/quiet", "a/quiet") and gate.admits("e/a/loud", "a/loud")
        for _ in range(floodgate.EXCESS - 1):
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
