"""What clients could not deliver, and the sessions that work while the gateway sends it on."""

import asyncio

from sidecar.days import steady_ms
from sidecar.host.gateway.missed import BATCH_FILES, Missed


class Daemon:
    """Takes a batch each time that it is let."""

    def __init__(self):
        self.taken, self.turns = [], asyncio.Semaphore(0)

    async def take(self, name, content):
        if content == b"damaged":
            raise ValueError
        self.taken.append((name, content))

    def let(self, batches):
        for _ in range(batches):
            self.turns.release()


def test_files_and_held_content_go_in_order_and_a_lost_or_damaged_one_is_reported(tmp_path):
    files = {"9-a.json": b"first", "10-a.lost": b"", "11-a.lost": b"", "12-a.json": b"damaged", "13-a.part": b""}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)

    async def scene():
        daemon = Daemon()
        missed = Missed(tmp_path, daemon.take, daemon.turns.acquire)
        daemon.let(9)
        assert missed.hold("10-a", b"held") and missed.hold("13-a", b"held too")
        await missed.send_all()
        (tmp_path / "13-a.part").rename(tmp_path / "13-a.lost")  # its hook was slower than the gateway
        await missed.send_all()
        return daemon.taken

    assert asyncio.run(scene()) == [
        ("9-a", b"first"),
        ("10-a", b"held"),
        ("11-a", None),
        ("12-a", None),
        ("13-a", b"held too"),
    ]


def test_one_sessions_backlog_holds_up_only_that_session(tmp_path):
    for order in range(10 * BATCH_FILES):
        (tmp_path / f"{order}-long.json").write_text("x")
    (tmp_path / "9999-short.json").write_text("x")

    async def scene():
        daemon = Daemon()
        missed = Missed(tmp_path, daemon.take, daemon.turns.acquire)
        assert await missed.send_for("other", steady_ms())
        assert not await missed.send_for("long", steady_ms() + 20)
        short = asyncio.create_task(missed.send_for("short", steady_ms() + 1000))
        await asyncio.sleep(0.6)
        daemon.let(2)
        await asyncio.wait([short])
        missed.close()

    asyncio.run(scene())
    assert not (tmp_path / "9999-short.json").exists()
    assert len(list(tmp_path.iterdir())) > 7 * BATCH_FILES
