"""Holds the parts of a running daemon that outlive a connection to the broker."""

import asyncio
from contextlib import suppress

from sidecar.daemon.decision_log import DecisionLog
from sidecar.daemon.ended_prompts import EndedPrompts
from sidecar.daemon.inbox import Inbox
from sidecar.daemon.intake import Intake
from sidecar.daemon.keep_awake import KeepAwake
from sidecar.daemon.shared_facts import SharedFacts
from sidecar.daemon.status import StatusKeeper
from sidecar.engine.core import Engine, Judgement
from sidecar.paths import Paths
from sidecar.protocol import wire
from sidecar.protocol.live import Trouble as Trouble
from sidecar.settings import Settings

WAITING_ORDERS = 4096


class Runtime:
    """The engine, store, queues and status that the daemon's tasks share. Call `start` first."""

    def __init__(self, paths: Paths, engine: Engine) -> None:
        self.paths, self.engine, self.store = paths, engine, engine.store
        self.lock = asyncio.Lock()
        """Held by whoever uses the engine, its state or its connection to the store."""
        self.inbox = Inbox()
        self.decision_log = DecisionLog()
        self.ended_prompts = EndedPrompts(engine)
        self.intake = Intake(engine, self.commit)
        self.status = StatusKeeper(engine)
        self.facts = SharedFacts(engine, self.lock)
        self.troubles: dict[str, Trouble] = {}
        """By a name of its reporter's choice, which removes it when it has passed."""
        self.orders: asyncio.Queue[tuple[str, wire.Order]] = asyncio.Queue(WAITING_ORDERS)
        """Each with its bridge, for the transport to publish."""
        self.alerts_due = asyncio.Event()
        self.night_lock = asyncio.Lock()
        """Held, before `lock`, by whoever changes the night or uses `awake`."""
        self.awake = KeepAwake()
        self.reload_due = False
        """The settings are to be read again, although their file has not changed."""

    async def start(self) -> None:
        await self.intake.start()
        if not self.store.lease:  # the only daemon has started, so this machine's last gateway went with the last one
            for host, _, bridge in await self.store.run(self.store.running.all):
                if host == self.settings.broker.username:
                    self.intake.departures.expect(bridge)
        await self.status.start()
        await self.facts.start()

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    async def commit(self, judgement: Judgement) -> None:
        """Commits a judgement, and wakes whoever acts on it. Call it with the lock held."""
        await self.ended_prompts.add_from(judgement)
        await self.store.commit(judgement.changes)
        self.decision_log.note(judgement)
        if judgement.changes.alerts:
            self.alerts_due.set()

    def give_order(self, bridge: str, order: wire.Order) -> None:
        with suppress(asyncio.QueueFull):  # a cancel is given again, and a held question is asked again anyway
            self.orders.put_nowait((bridge, order))
