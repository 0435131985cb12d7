"""Decides when a live bridge has a spool: while the daemon is away or behind, and never while it keeps up."""

import asyncio
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import NoReturn

from sidecar.bus import spool_folder
from sidecar.bus.entries import Entry, outline
from sidecar.bus.outbox import Outbox
from sidecar.bus.spool import Spool

BEHIND_S = 0.2
"""The daemon is behind if an event waits from one look to the next."""
RETRY_S = 5
OUTLINE_SHARE = 1.25


class Spooler:
    def __init__(self, folder: Path, instance: str) -> None:
        self.fault = ""
        self.spool = Spool(spool_folder.new_file(folder, instance), self._fail)
        self._folder = folder
        self._retry_at = 0.0

    async def keep_up(self, outbox: Outbox) -> NoReturn:
        earlier: set[Entry] = set()
        while True:
            await asyncio.sleep(BEHIND_S)
            pending = set(outbox.pending())
            if not earlier.isdisjoint(pending):
                self.begin(outbox)
            elif self.spool.is_open and outbox.has_kept_up:
                self.spool.remove()
            earlier = pending

    def begin(self, outbox: Outbox) -> None:
        spool = self.spool
        if spool.is_open and not spool.is_long:
            spool.touch()
        elif not outbox.empty and monotonic() >= self._retry_at:
            self._write(outbox)

    def leave(self, outbox: Outbox) -> str:
        """Hands what is left to a drainer. Returns why events are lost, if any are."""
        if outbox.empty:
            self.spool.remove()
            return ""
        if not self.spool.is_open:
            self._write(outbox)
        if self.fault and spool_folder.fullness(self._folder) < OUTLINE_SHARE:
            self.spool.rewrite(replace(outbox.backlog, queue=outline(outbox.backlog.queue)))
        self.spool.release()
        return self.fault

    def _write(self, outbox: Outbox) -> None:
        self.fault = ""
        if not self.spool.is_open and spool_folder.fullness(self._folder) >= 1:
            self._fail(f"{self._folder} has reached its limit of {spool_folder.MAX_BYTES >> 20} MiB")
        else:
            self.spool.rewrite(outbox.backlog)

    def _fail(self, cause: str) -> None:
        self.fault, self._retry_at = cause, monotonic() + RETRY_S
