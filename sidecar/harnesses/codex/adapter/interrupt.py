"""Ends a running turn from outside, which no hook can do."""

import signal
from contextlib import suppress
from pathlib import Path

import aiohttp
import psutil

from sidecar.harnesses.codex.app_server import HELLO
from sidecar.harnesses.codex.hook.sidecar_note import runs_exec
from sidecar.harnesses.codex.hooks_file import MARK

CONTROL_SOCKET = "app-server-control/app-server-control.sock"


def exec_that_ran(hook_pid: int, pid: int) -> psutil.Process | None:
    """The `codex exec` whose child is our hook. In the terminal the parent is a server that all sessions share."""
    with suppress(psutil.Error, ValueError, OverflowError):
        hook = psutil.Process(hook_pid)
        parent = hook.parent()
        if parent and parent.pid == pid and MARK in " ".join(hook.cmdline()) and runs_exec(parent.cmdline()):
            return parent
    return None


def interrupt_exec(process: psutil.Process) -> bool:
    """psutil signals nothing if the id has passed to another process since."""
    try:
        process.send_signal(signal.SIGINT)
    except psutil.Error:
        return False
    return True


async def interrupt_turn(home: Path, thread: str, turn_id: str) -> bool:
    """Asks the terminal's server to interrupt one thread's turn."""
    request = {"id": 2, "method": "turn/interrupt", "params": {"threadId": thread, "turnId": turn_id}}
    connector = aiohttp.UnixConnector(str((home / CONTROL_SOCKET).resolve()))
    with suppress(OSError, aiohttp.ClientError, ValueError, TypeError):
        async with aiohttp.ClientSession(connector=connector) as session, session.ws_connect("ws://codex/") as server:
            for message in (HELLO, request):
                await server.send_json(message)
                while (answer := await server.receive_json()).get("id") != message["id"]:
                    pass
            return "error" not in answer
    return False
