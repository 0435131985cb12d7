"""Decides when a live bridge writes to its spool: while the daemon is away or behind. Otherwise its file is empty."""

import asyncio
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import NoReturn

from sidecar.host.link import spool_folder
from sidecar.host.link.entries import Entry, outline
from sidecar.host.link.outbox import Outbox
from sidecar.host.link.spool import Spool

BEHIND_S = 0.2
"""The daemon is behind if an event waits from one check to the next."""
RETRY_S = 5
TOUCH_S = 60
OUTLINE_SHARE = 1.25


class Spooler:
    def __init__(self, folder: Path, instance: str) -> None:
        self.fault = ""
        self.spool = Spool(spool_folder.new_file(folder, instance), self._fail)
        self._folder = folder
        self._retry_at = 0.0

    async def keep_up(self, outbox: Outbox) -> NoReturn:
        if not self.spool.is_open and spool_folder.fullness(self._folder) < 1:
            self.spool.clear()
        earlier: set[Entry] = set()
        touched = monotonic()
        while True:
            await asyncio.sleep(BEHIND_S)
            pending = set(outbox.pending())
            if not earlier.isdisjoint(pending):
                self.begin(outbox)
            elif self.spool.is_open and outbox.has_kept_up:
                self.spool.clear()
            elif self.fault and outbox.empty and monotonic() >= self._retry_at:
                self._write(outbox)  # to see whether the fault has passed
            if monotonic() - touched > TOUCH_S:
                self.spool.touch()
                touched = monotonic()
            earlier = pending

    def begin(self, outbox: Outbox) -> None:
        is_current = self.spool.is_open and not self.spool.is_long
        if not (is_current or outbox.empty) and monotonic() >= self._retry_at:
            self._write(outbox)

    def leave(self, outbox: Outbox, *, heard: bool) -> str:
        """Hands what is left to a drainer, and returns why events are lost, if any are.

        `heard` says whether a daemon was there to hear the bridge go.
        """
        if outbox.empty:
            (self.spool.remove if heard else self.spool.release)()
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
