"""What a running daemon holds, and the few things that change it from outside a frame."""

import asyncio
import secrets
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import TypeVar

import structlog

from policies.facts import Facts
from policies.guards import step_gate
from sidecar.daemon.decision_log import Journal
from sidecar.daemon.inbox import Inbox
from sidecar.daemon.intake import Intake
from sidecar.daemon.sd_notify import notify
from sidecar.days import iso, now_ms
from sidecar.engine.core import Engine
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.protocol import wire
from sidecar.protocol.status import describe
from sidecar.settings import Settings
from sidecar.settings.bridge import bridge_settings
from sidecar.store.database import Db, explain, explained, open_reader, transaction
from sidecar.store.facts import read_facts, read_gate
from sidecar.store.pause import read_pause

R = TypeVar("R")

log = structlog.get_logger()


class Service:
    def __init__(self, paths: Paths, engine: Engine) -> None:
        self.paths, self.engine = paths, engine
        self.inbox = Inbox()
        self.journal = Journal()
        self.intake = Intake(engine, self.journal.note)
        self.lock = asyncio.Lock()
        """Held by whoever uses the engine, its state or its connection to the store."""
        self.status_changed = asyncio.Event()
        self.settings_error = ""
        """Why the file's settings are not the ones in force."""
        self.pause = read_pause(engine.db)
        self._identity = wire.Status(True, secrets.token_hex(8), now_ms(), version("dsh-sidecar"))
        self._status = self._identity
        gate = read_gate(engine.db, self.settings.table(step_gate.POLICY), now_ms())
        engine.translator.facts = read_facts(engine.db, gate)
        self.review_status()

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    @property
    def facts(self) -> Facts:
        return self.engine.translator.facts

    @property
    def status(self) -> wire.Status:
        return self._status

    def review_status(self) -> None:
        """Call after anything that may change the status, the passing of time included."""
        paused = self.pause.holds(now_ms())
        if paused != self.engine.paused:
            self.engine.paused = paused
            if paused:
                log.warning("paused", until=self.pause.until and iso(self.pause.until))
            else:
                log.info("resumed")
        own = self._identity
        status = wire.Status(
            *(True, own.daemon, own.since, own.version),
            mode=self.settings.mode,
            paused=paused,
            paused_until=self.pause.until if paused else None,
            suspended=self.engine.suspended(),
            settings=bridge_settings(self.settings, paused=paused),
        )
        if status != self._status:
            self._status = status
            self.status_changed.set()
            notify(f"STATUS={describe(status)}")

    async def read(self, query: Callable[[Db], R]) -> R:
        """Runs a query in a thread with a connection of its own, so that a long one holds up no decision."""

        def run() -> R:
            with explained(self.paths.store), closing(open_reader(self.paths.store)) as db:
                return query(db)

        return await asyncio.to_thread(run)

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Db]:
        """A transaction between two batches of frames. Its body must not await."""
        async with self.lock:
            try:
                with transaction(self.engine.db):
                    yield self.engine.db
                    self.engine.states.write()
            except sqlite3.Error as error:
                self.engine.discard()
                raise SidecarError(explain(error)) from error

    async def refresh_facts(self) -> None:
        guards = self.settings.table(step_gate.POLICY)
        gate = await self.read(lambda db: read_gate(db, guards, now_ms()))
        if guards == self.settings.table(step_gate.POLICY):  # or else a reload has overtaken this
            async with self.lock:
                self.engine.translator.facts = read_facts(self.engine.db, gate)
