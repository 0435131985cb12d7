"""Has the engine observe a timeline, into a scratch store."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from policies import meter, spend
from policies.facts import Facts
from policies.guards import step_gate
from policies.policy import Table
from sidecar.engine.core import ROUND_EVENTS, Batch, Engine
from sidecar.protocol import wire
from sidecar.replay.usage import Gauge
from sidecar.settings import Settings
from sidecar.store.database import Db, transaction
from sidecar.store.facts import GATE_REFRESH_MS, read_gate

HOST = "replay"
CACHED_ROWS = 256


async def replay(
    db: Db, settings: Settings, timeline: Iterable[wire.Event], advance: Callable[[int], None]
) -> Counter[tuple[str, str]]:
    """Leaves the turns and decisions in the store, and returns the policies' faults."""
    settings = replace(settings, mode="observe", tables=settings.tables | {"meter": meter.Settings()})
    settings = replace(settings, policies=tuple(p for p in settings.policies if _can_act(settings.table(p))))
    guards = settings.table(step_gate.POLICY)
    with Engine(db, settings, CACHED_ROWS) as engine:
        engine.translator = Gauge(db, engine.states, settings)
        for refresh, events in _batches(timeline):
            if refresh:
                engine.translator.facts = Facts(read_gate(db, guards, events[0].at))
            with transaction(db):
                engine.save(await engine.decide([Batch(HOST, HOST, events)]))
                engine.states.write()
            advance(len(events))
        return engine.faults


def _can_act(table: Table) -> bool:
    """The daemon keeps idle policies counting, in case the settings change. Here they cannot."""
    capless = isinstance(table, spend.Settings) and not any(cap.limit(table) for cap in spend.CAPS)
    return table.enabled and not capless


def _batches(timeline: Iterable[wire.Event]) -> Iterator[tuple[bool, list[wire.Event]]]:
    """Each with whether the dynamic gate is due, by the logs' clock, to be worked out again before it."""
    batch: list[wire.Event] = []
    refresh, due = True, 0
    for event in timeline:
        if event.at >= due or len(batch) >= ROUND_EVENTS:
            if batch:
                yield refresh, batch
            batch, refresh = [], event.at >= due
            if refresh:
                due = event.at + GATE_REFRESH_MS
        batch.append(event)
    if batch:
        yield refresh, batch
