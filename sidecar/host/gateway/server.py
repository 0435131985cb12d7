"""The HTTP server on the gateway's socket. It opens an adapter for each harness that has a hook folder."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import NoReturn, Self

from aiohttp import web

from sidecar.bus.login import Login
from sidecar.host.gateway.adapter import Adapter, AdapterFactory
from sidecar.host.gateway.commands import Query
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.host.gateway.listener import BACKLOG, Listener
from sidecar.host.gateway.person_routes import PersonRoutes
from sidecar.host.gateway.recording import Recordings
from sidecar.host.link.link import Link
from sidecar.logs import log

MAX_BODY_BYTES = 16 << 20
LAST_WORK_S = 5


class Server:
    """Use it in an `async with` block."""

    def __init__(
        self,
        folder: Path,
        listener: Listener,
        adapters: Mapping[str, AdapterFactory],
        query: Query | None = None,
        *,
        resident: bool = False,
    ) -> None:
        """`query` reaches the daemon for a client whose harness has no link here. `resident` is false for a job's."""
        self._query, self._resident = query, resident
        self._folder, self._listener, self._adapters = folder, listener, adapters
        self._open: dict[str, tuple[Login, Adapter, AsyncExitStack]] = {}
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.add_routes(
            [
                web.get("/ping", self._ping),
                web.post(r"/{harness}/missed/{name:[0-9a-f-]{1,240}}", self._hold),
                web.post("/{harness}/record", Recordings().handle),
                *PersonRoutes(self._query_for).routes(),
                web.post("/{harness}{rest:(/orders)?}", self._handle),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await self._open_all()
        self._renewing = asyncio.create_task(self._keep_listening(await self._listen()))
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._renewing.cancel()
        await self._runner.cleanup()
        for _, _, stack in self._open.values():
            await stack.aclose()

    def adapter(self, harness: str) -> Adapter:
        return self._open[harness][1]

    async def finish(self) -> None:
        """Sends on all that the harnesses have left, if the daemon takes it soon enough."""

        async def send_rest(adapter: Adapter) -> None:
            await adapter.link.recovered()
            if not await adapter.fault():
                await adapter.poll()
                await adapter.link.drained()

        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORK_S):
                await asyncio.gather(*(send_rest(adapter) for _, adapter, _ in self._open.values()))

    def _query_for(self, harness: str) -> Query:
        if opened := self._open.get(harness):
            return opened[1].link.query
        if not self._query:
            raise web.HTTPNotFound
        return self._query

    async def _listen(self) -> web.SockSite:
        site = web.SockSite(self._runner, self._listener.socket, backlog=BACKLOG)
        await site.start()
        return site

    async def _keep_listening(self, site: web.SockSite) -> NoReturn:
        while True:
            await self._listener.deleted()
            if self._listener.renew():
                old, site = site, await self._listen()
                await old.stop()

    async def _hold(self, request: web.Request) -> web.Response:
        """Takes what a client could not write to `missed/`."""
        if not (opened := self._open.get(request.match_info["harness"])):
            raise web.HTTPNotFound
        if not opened[1].missed.hold(request.match_info["name"], await request.read()):
            raise web.HTTPInsufficientStorage
        return web.json_response({})

    async def _ping(self, request: web.Request) -> web.Response:
        """Takes up any new login, since `sidecar install` sends a ping."""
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
            for name, make in self._adapters.items():
                hooks = HookFolder(self._folder / name)
                (login, _), settings = hooks.login() or (None, False), hooks.settings()
                if name in self._open and self._open[name][0] != login:
                    await self._open.pop(name)[2].aclose()
                if login and settings and name not in self._open:
                    stack = AsyncExitStack()
                    link = Link(login, hooks.spool, resident=self._resident)
                    adapter = make(hooks, await stack.enter_async_context(link), settings)
                    stack.push_async_callback(adapter.close)
                    stack.callback(asyncio.create_task(adapter.keep_polling()).cancel)
                    self._open[name] = (login, adapter, stack)
