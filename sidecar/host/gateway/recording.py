"""Runs the checkpoint recorder for the gateway's clients, on threads of its own, so that a scan delays nobody else."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from aiohttp import web

from policies.units import remember
from sidecar.host.gateway.adapter import has_left
from sidecar.host.workspace.recorder import Reply, Request, record
from sidecar.paths import locate

THREADS = 64
MAX_WAITING = 1024
ALIVE_S = 0.5
"""A client that waits for a checkpoint hears this often that the gateway is alive."""

_threads = ThreadPoolExecutor(THREADS, "checkpoint")


def start_recording(request: dict[str, Any]) -> "asyncio.Future[Reply]":
    """Starts on a request. It runs to its end, also if nobody waits. Raises ValueError for a malformed one."""
    checked = msgspec.convert(request, Request)
    return asyncio.get_running_loop().run_in_executor(_threads, record, locate().data, checked)


class Recordings:
    """Serves the clients that make the recorder's requests themselves."""

    def __init__(self) -> None:
        self._started: dict[tuple[int, int], asyncio.Future[Reply]] = {}

    async def handle(self, request: web.Request) -> web.Response:
        """Answers with the recorder's reply or, if that takes long, with `pending`. The client then asks again.

        So it can tell a slow checkpoint from a gateway that is frozen, in whose place it runs the recorder itself.
        """
        try:
            asked = msgspec.json.decode(await request.read(), type=dict[str, Any])
            if has_left(request):
                raise web.HTTPRequestTimeout
            key = (asked["pid"], asked["id"])
            work = self._started.get(key) or start_recording(asked)
        except (ValueError, LookupError, TypeError):
            raise web.HTTPBadRequest from None
        self._started = remember(self._started, key, work, MAX_WAITING)
        await asyncio.wait([work], timeout=ALIVE_S)
        if not work.done():
            return web.json_response({"pending": True})
        self._started.pop(key, None)
        return web.Response(body=msgspec.json.encode(work.result()), content_type="application/json")
