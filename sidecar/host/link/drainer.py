"""Sends the daemon the spools of bridges that have ended, each under the name of the bridge that wrote it."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from sidecar.bus.login import Login, read_login
from sidecar.errors import SidecarError
from sidecar.host.link import spool_folder
from sidecar.host.link.connection import BridgeConnection, Message
from sidecar.host.link.outbox import Outbox
from sidecar.host.link.spool import Spool
from sidecar.logs import log
from sidecar.protocol import wire

POLL_S = 1.0
SILENCE_S = 10.0
"""After this long with no message from a daemon, the file is left for later."""


async def keep_draining(login: Login, folders: Iterable[Path]) -> NoReturn:
    """Drains the folders for ever. One beside a `bridge.json` uses that login, which may be for another daemon."""
    folders = list(folders)
    while True:
        for folder in folders:
            if spool_folder.next_abandoned(folder):
                await drain(read_login(folder.with_name("bridge.json")) or login, folder)
        await asyncio.sleep(POLL_S)


async def drain(login: Login, folder: Path) -> bool:
    """Drains the abandoned spools, oldest first. False if the daemon did not take them all."""
    while file := spool_folder.next_abandoned(folder):
        if not await _Drainer(login, file).run():
            return False
    return True


class _Drainer:
    def __init__(self, login: Login, file: Path) -> None:
        self._file = file
        self._connection = BridgeConnection(
            login, spool_folder.instance_of(file), lambda message: self._inbox.put_nowait(message)
        )
        self._inbox: asyncio.Queue[Message | None] = asyncio.Queue()

    async def run(self) -> bool:
        serving = asyncio.create_task(self._connection.serve(will=False))
        serving.add_done_callback(lambda _: self._inbox.put_nowait(None))
        try:
            with suppress(OSError, SidecarError):  # a timeout is an OSError
                while True:
                    if isinstance(status := await self._next(), wire.Status) and status.up:
                        return await self._send(Spool(spool_folder.claim(self._file)), status)
            return False
        finally:
            serving.cancel()
            await asyncio.gather(serving, return_exceptions=True)

    async def _send(self, spool: Spool, status: wire.Status) -> bool:
        try:
            outbox = Outbox(self._connection.send_frame, spool, spool.read())
        except OSError:
            spool.release()
            raise
        outbox.window, outbox.on_resend = status.window, self._connection.ping
        outbox.on_loss = lambda cause: log.warning("spool_events_lost", cause=cause)
        events = len(outbox.pending())
        try:
            await self._empty(outbox)
            outbox.send_gone()  # the bridge's own last will is lost if the daemon was away
            await self._empty(outbox)
        except BaseException:
            if not spool.is_open:
                spool.rewrite(outbox.backlog)
            spool.release()
            raise
        finally:
            outbox.stop()
        spool.remove()
        log.info("spool_drained", bridge=spool_folder.instance_of(self._file), events=events)
        return True

    async def _empty(self, outbox: Outbox) -> None:
        outbox.flush()
        while not outbox.empty:
            match await self._next():
                case wire.Reply() as reply if frame := outbox.in_flight(reply.seq):
                    outbox.receive(frame, reply)
                case wire.Status(up=True):
                    outbox.resend()

    async def _next(self) -> Message:
        async with asyncio.timeout(SILENCE_S):
            if message := await self._inbox.get():
                return message
        raise ConnectionError
