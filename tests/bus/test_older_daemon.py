"""A bridge that meets a daemon older than itself says so, applies `on_failure`, and keeps its events for later."""

import asyncio
import json

from sidecar.bus.client import connect
from sidecar.bus.embedded import embedded_broker
from sidecar.host.link import spool_folder
from sidecar.host.link.link import Link
from sidecar.protocol import wire
from tests.bus.scenes import folder_of, play
from tests.bus.test_link import PATIENT_MS, begin, end, write
from tests.support.waiting import until

OLD_STATUS = b'{"up":true,"daemon":"old","version":"0.1.0","window":32}'


def test_an_older_daemon_is_named_and_not_obeyed(guard):
    login, topics, folder = guard.login(), wire.Topics(guard.login().prefix), folder_of(guard)
    guard.kill()
    settings = json.loads((folder / "settings.json").read_text())
    (folder / "settings.json").write_text(json.dumps(settings | {"on_failure": "deny", "deadline_ms": PATIENT_MS}))

    async def scene():
        async with embedded_broker(login), connect(login, lambda topic, payload: None) as old:
            await old.publish(topics.status, OLD_STATUS, retain=True)
            async with Link(login, folder / "spool", PATIENT_MS) as link:
                begin(link)
                assert "the daemon is older than this bridge" in await link.ask(write(0))
                end(link)
            return await asyncio.to_thread(play, guard, "one_step")

    [warning] = asyncio.run(scene())["printed"]
    assert "the daemon is older than this bridge" in warning and "Tool calls are denied" in warning

    guard.start()
    until(lambda: spool_folder.waiting(folder / "spool") == (0, 0), "the spools to drain")
    assert [turn["reason"] for turn in guard.turns(2)] == ["completed", "completed"]
