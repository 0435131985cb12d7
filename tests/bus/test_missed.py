"""What clients could not deliver, and the sessions that work while the gateway sends it on."""

import asyncio
import os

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


def test_sessions_that_wait_beside_a_backlog_share_a_listing(tmp_path, monkeypatch):
    for order in range(2 * BATCH_FILES):
        (tmp_path / f"{order}-long.json").write_text("x")
    listings, listdir = [], os.listdir

    async def scene():
        daemon = Daemon()
        missed = Missed(tmp_path, daemon.take, daemon.turns.acquire)
        await missed.send_for("first", steady_ms())
        (tmp_path / "9999-7.json").write_text("x")
        monkeypatch.setattr(os, "listdir", lambda folder: listings.append(folder) or listdir(folder))
        sent = await asyncio.gather(*(missed.send_for(str(owner), steady_ms() + 100) for owner in range(50)))
        missed.close()
        return [owner for owner, whole in enumerate(sent) if not whole]

    assert asyncio.run(scene()) == [7]
    assert len(listings) == 1


def test_a_file_that_a_listing_has_passed_over_still_goes_before_its_owners_next(tmp_path, monkeypatch):
    for order in range(1, 6):
        (tmp_path / f"{order}-a.json").write_text("x")
    growing, listdir = (
        [["1-a.json"], ["1-a.json", "3-a.json"], ["1-a.json", "2-a.json", "3-a.json", "5-a.json"]],
        os.listdir,
    )
    monkeypatch.setattr(os, "listdir", lambda folder: growing.pop(0) if growing else listdir(folder))

    async def scene():
        daemon = Daemon()
        daemon.let(9)
        await Missed(tmp_path, daemon.take, daemon.turns.acquire).send_all()
        return [name for name, _ in daemon.taken]

    assert asyncio.run(scene()) == [f"{order}-a" for order in range(1, 6)]
