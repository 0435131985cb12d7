"""Serves the page's files, and answers its calls. A GET returns only a file; every call is a POST."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from sidecar.encoding import encode_json
from sidecar.errors import SidecarError
from sidecar.ui import changes, now, review
from sidecar.ui.access import LOOPBACK, Access, add_headers

DEFAULT_PORT = 18832
MAX_BODY_BYTES = 64 << 10
ASSETS = Path(__file__).parent.with_name("_page")
FILES = {"": "index.html", "page.js": "page.js", "page.css": "page.css", "icon.svg": "icon.svg"}

Call = Callable[[Path | None, Any], object]
"""Takes the value of `--config` and the call's arguments. It runs on a thread, and may raise SidecarError."""


def calls() -> dict[str, tuple[type[msgspec.Struct], Call]]:
    previews = changes.Previews()
    return {
        "now": (now.Nothing, now.present),
        "allow": (now.SessionArgs, now.allow),
        "stop": (now.SessionArgs, now.stop),
        "night_start": (now.NightArgs, now.start_night),
        "night_spoilers": (now.Nothing, now.night_spoilers),
        "night_end": (now.Nothing, now.end_night),
        "summary": (review.SummaryArgs, review.summary),
        "prompt": (review.PromptArgs, review.prompt),
        "spending": (review.Period, review.spending),
        "changes": (changes.Checkpoint, changes.files),
        "patch": (changes.FileArgs, changes.patch),
        "preview": (changes.PreviewArgs, previews.make),
        "restore": (changes.RestoreArgs, previews.carry_out),
    }


def listen(port: int | None) -> socket.socket:
    """Opens the port. With none given it is the usual one, which bookmarks name, or else any that is free."""
    try:
        return socket.create_server((LOOPBACK, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        cause = os.strerror(error.errno or 0)
        raise SidecarError(f"cannot listen on {LOOPBACK}:{port}: {cause}. Choose another with --port") from None


async def serve(config: Path | None, listener: socket.socket, ready: Callable[[Access], None]) -> None:
    """Serves until SIGINT or SIGTERM. An undo that is under way is finished first."""
    if not (ASSETS / "page.js").exists():
        raise SidecarError("the page is not built. Install the wheel, or run `node build.js` in the checkout's bridge/")
    access, ended = Access(listener.getsockname()[1]), asyncio.Event()
    app = web.Application(middlewares=[access.check], client_max_size=MAX_BODY_BYTES)
    app.on_response_prepare.append(add_headers)
    for path, name in FILES.items():
        app.router.add_get(f"/{access.secret}/{path}", partial(_send_file, name))
    app.router.add_get(f"/{access.secret}", partial(_redirect, f"/{access.secret}/"))
    for name, (kind, call) in calls().items():
        app.router.add_post(f"/{access.secret}/api/{name}", partial(_answer, kind, partial(call, config)))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, ended.set)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        ready(access)
        await ended.wait()
    finally:
        await runner.cleanup()


async def _send_file(name: str, request: web.Request) -> web.StreamResponse:
    return web.FileResponse(ASSETS / name)


async def _redirect(path: str, request: web.Request) -> web.StreamResponse:
    raise web.HTTPSeeOther(path)


async def _answer(kind: type[msgspec.Struct], call: Callable[[Any], object], request: web.Request) -> web.Response:
    try:
        arguments = msgspec.json.decode(await request.read(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return web.json_response({"error": str(error)}, status=400)
    try:
        result = await asyncio.to_thread(call, arguments)
    except (SidecarError, OSError) as error:
        return web.json_response({"error": str(error)}, status=409)
    return web.Response(body=encode_json(result), content_type="application/json")
