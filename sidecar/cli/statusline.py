"""`sidecar statusline`: prints one line about the running prompt, for tmux, a shell prompt or a harness's status line.

It runs every few seconds, so it imports little and leaves the work to the gateway.
"""

import _socket
import argparse
import os
import select
import sys
from contextlib import suppress

from sidecar.paths import locate

WAIT_S = 1.0
AWAY = "sidecar: not guarding"


def add_statusline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--session", metavar="ID", help="this session's latest prompt, also once it has ended")
    parser.epilog = (
        "It shows the prompts that are running in this folder's project, or else anywhere on this host, and an empty "
        "line if there are none. JSON with a `session_id` on standard input stands for --session. It exits with 0, "
        "also when the daemon is away."
    )


def run_statusline(options: argparse.Namespace) -> None:
    session, folder = options.session or _piped_session(), ""
    with suppress(OSError):
        folder = os.getcwd()  # noqa: PTH109
    line = AWAY
    with suppress(OSError):
        line = _fetch(f"session={os.fsencode(session).hex()}&folder={os.fsencode(folder).hex()}")
    print(line)


def _piped_session() -> str:
    """Returns the session that a harness has described on standard input. It waits for no input."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        if not sys.stdin.isatty() and select.select([0], [], [], 0)[0] and (given := os.read(0, 1 << 16)):
            import json

            return str(json.loads(given)["session_id"]).encode().decode()
    return ""


def _fetch(query: str) -> str:
    channel, answer = _socket.socket(_socket.AF_UNIX), b""
    try:
        channel.settimeout(WAIT_S)
        channel.connect(str(locate().data / "gateway" / "socket"))
        channel.sendall(f"GET /statusline?{query} HTTP/1.0\r\n\r\n".encode())
        while chunk := channel.recv(1 << 16):
            answer += chunk
    except TimeoutError:
        return "sidecar: no answer"
    finally:
        channel.close()
    head, _, line = answer.partition(b"\r\n\r\n")
    return line.decode() if b" 200 " in head[:16] else AWAY
