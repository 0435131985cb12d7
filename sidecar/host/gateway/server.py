"""The HTTP server on the gateway's socket, and a bridge behind it for each harness that has a desk."""

import asyncio
import socket
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Self

import structlog
from aiohttp import web

from sidecar.bus.login import Login
from sidecar.host.gateway.bridge import Bridge
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.host.link.link import Link

MAX_BODY_BYTES = 16 << 20
LAST_WORK_S = 5

log = structlog.get_logger()


class Server:
    """Use it in an `async with` block."""

    def __init__(self, folder: Path, listener: socket.socket, adapters: Mapping[str, type[Bridge]]) -> None:
        self._folder, self._listener, self._adapters = folder, listener, adapters
        self._open: dict[str, tuple[Login, Bridge, AsyncExitStack]] = {}
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.add_routes([web.get("/ping", self._ping), web.post("/{harness}{rest:(/orders)?}", self._handle)])
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await self._open_all()
        await web.SockSite(self._runner, self._listener, backlog=1024).start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._runner.cleanup()
        for _, _, stack in self._open.values():
            await stack.aclose()

    async def finish(self) -> None:
        """Sends on all that the harnesses have left, if the daemon takes it soon enough."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORK_S):
                for _, bridge, _ in self._open.values():
                    if not await bridge.fault():
                        await bridge.tend()
                        await bridge.link.drained()

    async def _ping(self, request: web.Request) -> web.Response:
        """`sidecar install` sends it, so a new login is taken up here."""
        await self._open_all()
        return web.Response()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["harness"]
        if name not in self._open:
            await self._open_all()
        if name not in self._open:
            raise web.HTTPNotFound
        try:
            return await self._open[name][1].handle(request)
        except web.HTTPException:
            raise
        except ConnectionError:
            return web.Response()  # the hook has stopped waiting
        except Exception as error:  # its text, or a traceback's, could quote the request
            log.warning("hook_refused", harness=name, error=type(error).__name__)
            if request.writer.output_size and request.transport:
                request.transport.close()
            raise web.HTTPBadRequest from None

    async def _open_all(self) -> None:
        async with self._opening:
            for name, kind in self._adapters.items():
                desk = HookFolder(self._folder / name)
                (login, _), settings = desk.login() or (None, False), desk.settings()
                if name in self._open and self._open[name][0] != login:
                    await self._open.pop(name)[2].aclose()
                if login and settings and name not in self._open:
                    stack = AsyncExitStack()
                    bridge = kind(desk, await stack.enter_async_context(Link(login, desk.spool)), settings)
                    stack.push_async_callback(bridge.close)
                    stack.callback(asyncio.create_task(bridge.keep_tending()).cancel)
                    self._open[name] = (login, bridge, stack)
