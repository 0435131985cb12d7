"""The adapter for command hooks, on a link whose acknowledgements the test gives."""

import asyncio
import os

from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from sidecar.harnesses.codex.adapter import ADAPTER
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.protocol import wire


class SlowLink:
    fault = spool_fault = ""
    status = wire.Status(up=True)

    def __init__(self):
        self.events, self.awaited, self.acknowledged = [], asyncio.Event(), asyncio.Event()
        self.report = self.events.append

    async def started(self):
        pass

    async def drained(self):
        if self.events:
            self.awaited.set()
            await self.acknowledged.wait()


def test_the_end_of_a_call_whose_first_hook_was_lost_is_answered_only_once_the_daemon_has_it(tmp_path):
    payload = {"hook_event_name": "PostToolUse", "session_id": "s", "turn_id": "t", "cwd": "/", "tool_use_id": "c"}

    async def scenario():
        link, folder, app = SlowLink(), HookFolder(tmp_path / "codex"), web.Application()
        folder.sessions.mkdir(parents=True)
        app.router.add_post("/", ADAPTER(folder, link, wire.BridgeSettings(60_000, "allow", 0, [], False, {})).handle)
        async with TestClient(TestServer(app)) as client:
            sender = {"pid": os.getpid(), "hook": os.getpid(), "job": ""}
            response = await client.post("/", params=sender, json=payload | {"tool_name": "Bash"})
            answer, waits = asyncio.create_task(response.text()), asyncio.create_task(link.awaited.wait())
            await asyncio.wait([answer, waits], return_when=asyncio.FIRST_COMPLETED)

            assert waits.done() and not answer.done()
            assert [type(each) for each in link.events if getattr(each, "call", "")] == [wire.ToolCall, wire.ToolDone]
            link.acknowledged.set()
            assert (await answer).splitlines()[-1] == "answer {}"

    asyncio.run(scenario())
