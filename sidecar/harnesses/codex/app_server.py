"""Asks Codex itself which hooks it would run."""

import json
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

ANSWER_S = 20
CLIENT = {"clientInfo": {"name": "dsh-sidecar", "version": "1"}, "capabilities": {"experimentalApi": True}}
HELLO = {"id": 1, "method": "initialize", "params": CLIENT}


def list_hooks(program: str, folder: Path) -> dict[str, Any] | None:
    """The `hooks` and `warnings` for a session in that folder, or None if Codex does not say."""
    question = {"id": 2, "method": "hooks/list", "params": {"cwds": [str(folder)]}}
    pipe = subprocess.PIPE
    with (
        suppress(OSError, ValueError, LookupError),
        subprocess.Popen([program, "app-server"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as server,
    ):
        assert server.stdin and server.stdout
        timer = threading.Timer(ANSWER_S, server.terminate)
        timer.start()
        try:
            server.stdin.write(f"{json.dumps(HELLO)}\n{json.dumps(question)}\n".encode())
            server.stdin.flush()
            for message in map(json.loads, server.stdout):
                if message.get("id") == question["id"]:
                    return dict(message["result"]["data"][0])
        finally:
            timer.cancel()
            server.terminate()
    return None
