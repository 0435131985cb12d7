"""The parts of a running daemon that outlive a connection to the broker."""

import asyncio

from sidecar.daemon.decision_log import DecisionLog
from sidecar.daemon.inbox import Inbox
from sidecar.daemon.intake import Intake
from sidecar.daemon.shared_facts import SharedFacts
from sidecar.daemon.status import StatusKeeper
from sidecar.engine.core import Engine
from sidecar.paths import Paths
from sidecar.settings import Settings


class Runtime:
    """Call `start` before anything else."""

    def __init__(self, paths: Paths, engine: Engine) -> None:
        self.paths, self.engine, self.store = paths, engine, engine.store
        self.lock = asyncio.Lock()
        """Held by whoever uses the engine, its state or its connection to the store."""
        self.inbox = Inbox()
        self.decision_log = DecisionLog()
        self.intake = Intake(engine, self.decision_log.note)
        self.status = StatusKeeper(engine)
        self.facts = SharedFacts(engine, self.lock)
        self.settings_error = ""
        """Why the file's settings are not the ones in force."""

    async def start(self) -> None:
        await self.intake.start()
        await self.status.start()
        await self.facts.refresh()

    @property
    def settings(self) -> Settings:
        return self.engine.settings
