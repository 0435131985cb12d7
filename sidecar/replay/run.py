"""Runs logged events through the engine in observe mode, and keeps its records in a scratch store."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from policies import discard, job, meter, night, prompt_files, resume, spend, watch
from policies.facts import Facts
from policies.guards import step_gate
from policies.policy import Table
from sidecar.engine.core import ROUND_EVENTS, Batch, Engine
from sidecar.harnesses import TRAITS
from sidecar.protocol import wire
from sidecar.replay.usage import BudgetRecorder, Needs
from sidecar.settings import Settings
from sidecar.store import Store
from sidecar.store.facts import GATE_REFRESH_MS, read_gate

HOST = "replay"
CACHED_ROWS = 256
ONLY_LIVE = (resume.POLICY, job.POLICY, night.POLICY, discard.POLICY, prompt_files.POLICY)
"""No log asks what to do about a provider's error, or tells of a job, a night or a checkpoint."""


class Findings(NamedTuple):
    faults: Counter[tuple[str, str]]
    """By policy and kind."""
    needs: Needs


async def replay(
    store: Store, settings: Settings, timeline: Iterable[wire.Event], reached: Callable[[int], None]
) -> Findings:
    """Leaves the turns and decisions in the store. `reached` is told how many events are done."""
    quiet = {"meter": meter.Settings(), "notify": watch.Settings(enabled=False)}
    local = replace(settings.broker, username=HOST)  # the logs are this machine's, and not a team member's
    settings = replace(settings, mode="observe", tables=settings.tables | quiet, broker=local)
    acting = [policy for policy in settings.policies if policy not in ONLY_LIVE and _can_act(settings.table(policy))]
    settings = replace(settings, policies=tuple(acting))
    guards = settings.table(step_gate.POLICY)
    store.cache.capacity, done = CACHED_ROWS, 0
    with Engine(store, settings, TRAITS) as engine:
        engine.translator = recorder = BudgetRecorder(store, settings)
        for refresh, events in _batches(timeline):
            if refresh:
                engine.around.facts = Facts(read_gate(store, guards, events[0].at))
            await store.commit((await engine.decide([Batch(HOST, HOST, events)])).changes)
            done += len(events)
            reached(done)
        return Findings(engine.faults, Needs(recorder.needs, recorder.cut_short, recorder.prompts))


def _can_act(table: Table) -> bool:
    """Whether a policy could ever step in. Unlike the daemon, a replay need not count for one that cannot."""
    capless = isinstance(table, spend.Settings) and not any(cap.limit(table) for cap in spend.CAPS)
    return table.enabled and not capless


def _batches(timeline: Iterable[wire.Event]) -> Iterator[tuple[bool, list[wire.Event]]]:
    """Yields batches of events, each with whether the dynamic gate is due for a refresh, by the logs' clock."""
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
