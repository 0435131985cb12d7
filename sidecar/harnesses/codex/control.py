"""Sends requests to the server that Codex's terminals share."""

import asyncio
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from sidecar.harnesses.codex.app_server import HELLO

CONTROL_SOCKET = "app-server-control/app-server-control.sock"


async def request(process: psutil.Process | None, method: str, **params: object) -> dict[str, Any] | None:
    """Returns the result, or None if the request is refused or the process's home has no such server."""
    with suppress(psutil.Error, OSError, aiohttp.ClientError, ValueError, TypeError):
        if not process:
            return None
        connector = aiohttp.UnixConnector(await asyncio.to_thread(_socket_of, process))
        async with aiohttp.ClientSession(connector=connector) as session, session.ws_connect("ws://codex/") as server:
            for message in (HELLO, {"id": 2, "method": method, "params": params}):
                await server.send_json(message)
                while (answer := await server.receive_json()).get("id") != message["id"] or "method" in answer:
                    pass
            return None if "error" in answer else dict(answer.get("result") or {})
    return None


async def end_commands(process: psutil.Process, thread: str, calls: Container[str]) -> None:
    """Terminates the commands that some calls have started. An interrupt leaves them running in the background."""
    listed = await request(process, "thread/backgroundTerminals/list", threadId=thread)
    for each in (listed or {}).get("data", ()):
        if each.get("itemId") in calls:
            await request(process, "thread/backgroundTerminals/terminate", threadId=thread, processId=each["processId"])


def serves_a_terminal(process: psutil.Process) -> bool:
    """Whether the process is that server, and a client is connected. It keeps a thread for a time after they left."""
    with suppress(psutil.Error, OSError):
        name = Path(_socket_of(process)).name
        return sum(Path(str(each.laddr)).name == name for each in process.net_connections("unix")) > 1
    return False


def _socket_of(process: psutil.Process) -> str:
    variables = process.environ()
    return str(Path(variables.get("CODEX_HOME") or f"{variables.get('HOME')}/.codex", CONTROL_SOCKET).resolve())
