"""Serves what a person sees and types inside a harness: the status line, commands, and the files that have changed."""

from collections.abc import Callable

import msgspec
from aiohttp import web

from sidecar.errors import SidecarError
from sidecar.host.gateway.commands import Query, Typed, changed_so_far, run_command


class PersonRoutes:
    def __init__(self, query_for: Callable[[str], Query]) -> None:
        """`query_for` returns the way to the daemon for a harness, by its name. That is empty for the command line."""
        self._query_for = query_for

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/statusline", self._line_as_text),
            web.post("/{harness}/{what:statusline|command|changed}", self._handle),
        ]

    async def _line_as_text(self, request: web.Request) -> web.Response:
        try:
            args = {name: bytes.fromhex(request.query[name]).decode(errors="replace") for name in ("session", "folder")}
            return web.Response(text=(await self._query_for("")("statusline", args))["line"])
        except (ValueError, KeyError):
            raise web.HTTPBadRequest from None
        except SidecarError:
            raise web.HTTPServiceUnavailable from None

    async def _handle(self, request: web.Request) -> web.Response:
        query, reply = self._query_for(request.match_info["harness"]), object()
        try:
            typed = msgspec.json.decode(await request.read(), type=Typed)
            match request.match_info["what"]:
                case "command":
                    reply = await run_command(typed, query)
                case "changed":
                    reply = {"text": await changed_so_far(typed.session, typed.cwd)}
                case _:
                    reply = {"text": (await query("statusline", {"session": typed.session}))["line"]}
        except ValueError:
            raise web.HTTPBadRequest from None
        except SidecarError:
            raise web.HTTPServiceUnavailable from None
        return web.Response(body=msgspec.json.encode(reply), content_type="application/json")
