"""The gateway's adapters, on a link whose acknowledgements the test gives."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from sidecar.harnesses.claude_code.traits import TRAITS
from sidecar.harnesses.codex.adapter import ADAPTER
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.host.gateway.relay import Relay
from sidecar.protocol import wire

SENDER = {"pid": os.getpid(), "hook": os.getpid(), "job": ""}
HOOK = {"session_id": "s", "turn_id": "t", "cwd": "/", "tool_use_id": "c", "tool_name": "Bash"}


class SlowLink:
    fault = spool_fault = ""
    status = wire.Status(up=True)

    def __init__(self):
        self.events, self.awaited, self.acknowledged = [], asyncio.Event(), asyncio.Event()
        self.report = self.events.append

    async def started(self):
        pass

    async def ask(self, question, wait_ms):
        return [wire.Command(0, "deny" if isinstance(question, wire.ToolCall) else "allow")]

    async def drained(self):
        if self.events:
            self.awaited.set()
            await self.acknowledged.wait()


@asynccontextmanager
async def serving(kind, path):
    folder, app = HookFolder(path / "harness"), web.Application()
    folder.sessions.mkdir(parents=True)
    folder.missed.mkdir()
    adapter = kind(folder, SlowLink(), wire.BridgeSettings(60_000, "allow", 0, [], False, {}))
    app.router.add_post("/", adapter.handle)
    async with TestClient(TestServer(app)) as client:
        yield adapter, client


def logged(kind, **fields):
    payload = {"type": kind, "turn_id": HOOK["turn_id"], **fields}
    return json.dumps({"timestamp": "2026-01-01T00:00:00Z", "type": "event_msg", "payload": payload}) + "\n"


async def poll_after_a_freeze(adapter):
    """Goes on with a poll that had found nothing missed, and then makes the next one."""
    await adapter.poll()
    assert not await adapter.fault()
    await adapter.poll()


def test_the_end_of_a_call_whose_first_hook_was_lost_is_answered_only_once_the_daemon_has_it(tmp_path):
    async def scenario():
        async with serving(ADAPTER, tmp_path) as (adapter, client):
            link = adapter.link
            response = await client.post("/", params=SENDER, json=HOOK | {"hook_event_name": "PostToolUse"})
            answer, waits = asyncio.create_task(response.text()), asyncio.create_task(link.awaited.wait())
            await asyncio.wait([answer, waits], return_when=asyncio.FIRST_COMPLETED)

            assert waits.done() and not answer.done()
            assert [type(each) for each in link.events if getattr(each, "call", "")] == [wire.ToolCall, wire.ToolDone]
            link.acknowledged.set()
            assert (await answer).splitlines()[-1] == "answer {}"

    asyncio.run(scenario())


def test_a_log_is_not_read_past_a_hook_that_was_missed_while_the_gateway_was_frozen_in_a_poll(tmp_path):
    (transcript := tmp_path / "s.jsonl").touch()
    hook = HOOK | {"hook_event_name": "PostToolUse", "transcript_path": str(transcript)}

    async def scenario():
        async with serving(ADAPTER, tmp_path) as (adapter, client):
            adapter.link.acknowledged.set()
            await (await client.post("/", params=SENDER, json=hook)).text()
            (adapter.folder.missed / f"1-0-{b's'.hex()}.lost").touch()
            transcript.write_text(logged("task_complete"))
            await poll_after_a_freeze(adapter)
            return adapter.link.events

    assert [type(each) for each in asyncio.run(scenario())][-2:] == [wire.Gap, wire.TurnEnd]


@pytest.mark.parametrize(("ran", "last_hook"), [(False, False), (True, False), (True, True)])
def test_a_denied_call_marks_its_turn_only_if_it_ran_since_a_hook_was_killed(tmp_path, ran, last_hook):
    (transcript := tmp_path / "s.jsonl").touch()
    hook = HOOK | {"hook_event_name": "PreToolUse", "transcript_path": str(transcript), "tool_input": {"command": "ls"}}
    command = logged("item_completed", item={"type": "CommandExecution", "id": "c", "exit_code": 0})

    async def scenario():
        async with serving(ADAPTER, tmp_path) as (adapter, client):
            adapter.link.acknowledged.set()
            assert '"deny"' in await (await client.post("/", params=SENDER, json=hook)).text()
            transcript.write_text(command * ran)
            if last_hook:
                await (await client.post("/", params=SENDER, json=hook | {"hook_event_name": "PostToolUse"})).text()
            transcript.write_text(command * ran + logged("task_complete"))
            await adapter.poll()
            return adapter.link.events

    assert sum(each.lost for each in asyncio.run(scenario()) if isinstance(each, wire.Gap)) == ran


def test_a_harness_that_finished_while_the_gateway_was_frozen_in_a_poll_is_not_taken_for_killed(tmp_path):
    stamp = {"session": "s", "turn": 1, "at": 1, "mono": 1}

    async def scenario():
        async with serving(lambda *parts: Relay(TRAITS, *parts), tmp_path) as (adapter, client):
            adapter.link.acknowledged.set()
            harness = await asyncio.create_subprocess_exec("cat", stdin=asyncio.subprocess.PIPE)
            await client.post("/", json={"pid": harness.pid, "events": [stamp | {"type": "turn_start"}]})
            harness.stdin.close()
            await harness.wait()
            missed = {"pid": harness.pid, "events": [stamp | {"type": "turn_end", "reason": "completed"}]}
            (adapter.folder.missed / f"1-{harness.pid}.json").write_text(json.dumps(missed))
            await poll_after_a_freeze(adapter)
            return adapter.link.events

    assert [each.reason for each in asyncio.run(scenario()) if isinstance(each, wire.TurnEnd)] == ["completed"]
