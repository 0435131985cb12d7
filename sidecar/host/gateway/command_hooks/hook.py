"""Holds the connection to one command hook. `sidecar_hook.py` describes the lines of an answer."""

import asyncio
from typing import Any

from aiohttp import web

from sidecar.days import steady_ms
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.host.gateway.recording import ALIVE_S, start_recording
from sidecar.host.workspace.recorder import Reply


class Hook:
    """One hook that waits for its answer."""

    def __init__(self, note: Note, response: web.StreamResponse, until: int) -> None:
        self.note, self.response, self.until = note, response, until
        self.held = False
        self.check = ""
        """The socket of its job's check."""
        self.shown: list[str] = []
        """What the answer is to show the person."""
        self.recording: dict[str, Any] = {}
        """What it asks of the checkpoint recorder."""

    async def say(self, word: str, text: object) -> None:
        self.held |= word == "hold"
        await self.response.write(f"{word} {' '.join(str(text).splitlines())}\n".encode())

    async def record(self, deadline_ms: int, **changed: object) -> Reply:
        """Waits for the checkpoint recorder. The time that it takes is not the daemon's."""
        if not self.recording:
            return Reply()
        work = start_recording(self.recording | changed)
        while not work.done():
            await self.say("wait", deadline_ms + round(ALIVE_S * 1000))
            await asyncio.wait([work], timeout=ALIVE_S)
        await self.say("wait", deadline_ms)
        self.until = steady_ms() + deadline_ms
        self.shown += work.result().tell
        return work.result()
