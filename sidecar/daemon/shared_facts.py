"""Refreshes the facts that policies read: the step gate, answers to advice, and spending outside the tallies."""

import asyncio

from msgspec.structs import replace

from policies.facts import Facts, Gate
from policies.guards import step_gate
from sidecar.days import now_ms
from sidecar.engine.core import Engine
from sidecar.engine.logged_spend import read_logged_spend
from sidecar.settings import Settings
from sidecar.store.facts import read_facts, read_gate, read_spent_elsewhere
from sidecar.store.night import read_night


class SharedFacts:
    def __init__(self, engine: Engine, lock: asyncio.Lock) -> None:
        self._engine, self._lock = engine, lock
        self._reading_logged = asyncio.Lock()

    async def start(self) -> None:
        store = self._engine.store
        self._engine.around.facts = replace(self.current, night=await store.run(lambda: read_night(store.state)))
        await self.refresh()

    @property
    def current(self) -> Facts:
        return self._engine.around.facts

    async def refresh(self) -> None:
        """Reads all the facts again. It takes the lock itself, once the slow part is done."""
        settings = self._engine.settings
        await self.refresh_spending()
        await self.refresh_logged_spend()
        gate = await self.gate_under(settings)
        async with self._lock:
            if settings is self._engine.settings:  # or else a reload has overtaken this
                await self.adopt(gate)

    async def refresh_spending(self) -> None:
        spent = await self._engine.store.read(read_spent_elsewhere)
        self._engine.around.facts = replace(self.current, spent_elsewhere=spent)

    async def refresh_logged_spend(self) -> None:
        around, zone = self._engine.around, self._engine.settings.zone()
        async with self._reading_logged:
            async with self._lock:  # all that was reported until now is committed
                around.logged_spend.reported.clear()
            logged = await self._engine.store.read(lambda store: read_logged_spend(store, zone, now_ms()))
            for span in around.logged_spend.reported:
                logged.withdraw(span)
            around.logged_spend, around.facts = logged, replace(self.current, spent_in_logs=logged.sums)

    async def gate_under(self, settings: Settings) -> Gate:
        guards = settings.table(step_gate.POLICY)
        return await self._engine.store.read(lambda store: read_gate(store, guards, now_ms()))

    async def adopt(self, gate: Gate) -> None:
        """Puts the gate in force, with the stored answers to advice. Call it with the lock held."""
        store = self._engine.store
        facts = await store.run(lambda: read_facts(store, gate))
        self._engine.around.facts = replace(self.current, gate=gate, accepted=facts.accepted, muted=facts.muted)
