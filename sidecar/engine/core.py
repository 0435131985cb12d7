"""The engine: `decide` hands a batch of events to the policies' tasks, and `save` stores all that came of it."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple, Self

from policies import events
from policies.builtin import BUILT_IN
from policies.commands import Record
from policies.policy import Scope
from policies.record import TurnRecord
from sidecar.engine.sessions import OpenCall, Place, Translator
from sidecar.engine.verdict import Verdict, weigh
from sidecar.engine.worker import Said, Worker
from sidecar.protocol import wire
from sidecar.settings import Settings
from sidecar.store import ledger
from sidecar.store.database import Db
from sidecar.store.states import CACHED_ROWS, States

ROUND_EVENTS = 1024
QUESTIONS = frozenset((events.ToolCall, events.Step, events.CutOff))
TURN_EDGES = frozenset((events.TurnStart, events.TurnEnd, events.Interrupted))


class Batch(NamedTuple):
    """One bridge's events, in order."""

    host: str
    bridge: str
    events: Iterable[wire.Event]


@dataclass(slots=True)
class Outcome:
    verdicts: dict[str, list[Verdict]] = field(default_factory=dict)
    """By bridge."""
    decisions: list[ledger.Decision] = field(default_factory=list)
    records: list[tuple[str, TurnRecord]] = field(default_factory=list)
    """Each with its host."""
    applied: list[tuple[str, wire.Applied]] = field(default_factory=list)
    running: dict[tuple[str, str], str | None] = field(default_factory=dict)
    """By host and session: the bridge on which a turn began, or None where it ended."""


_Asked = tuple[Batch, events.Event, wire.Question | None, OpenCall | None, Said]


class Engine:
    """Use it in a `with` block, inside a running loop. One `decide` may be under way at a time."""

    def __init__(self, db: Db, settings: Settings, cached_rows: int = CACHED_ROWS) -> None:
        self.db = db
        self.states = States(db, cached_rows)
        self.translator = Translator(self.states, settings)
        self.paused = False
        self.faults: Counter[tuple[str, str]] = Counter()
        """By policy and kind."""
        self._workers: list[Worker] = []
        self._round: list[_Asked] = []
        self._unjudged: set[tuple[str, str]] = set()
        self.configure(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            worker.stop()

    def configure(self, settings: Settings) -> None:
        self.translator.configure(settings)
        # A built-in policy that is switched off still counts, so that its state is true when it comes back.
        policies = [p for p in settings.policies if p in BUILT_IN or settings.table(p).enabled]
        workers = [Worker(policy, settings.table(policy), self.states.changed, self.faults) for policy in policies]
        self.__exit__()
        self.settings, self._workers = settings, workers
        self._listeners: dict[type[events.Event], dict[Scope, list[Worker]]] = {}
        for kind in events.Event.__subclasses__():
            by_scope = self._listeners[kind] = {}
            for worker in workers:
                if issubclass(kind, worker.events):
                    by_scope.setdefault(worker.scope, []).append(worker)

    def suspended(self) -> list[str]:
        return [worker.name for worker in self._workers if monotonic() < worker.suspended_until]

    async def decide(self, batches: Iterable[Batch], gone: Iterable[str] = ()) -> Outcome:
        """Changes state in memory only: follow it with `save` or `discard`. `gone` names bridges that went away."""
        outcome = Outcome()
        for bridge in gone:
            await self._interrupt(bridge, outcome)
        for batch in batches:
            places: dict[str, Place] = {}
            for event in batch.events:
                # A call's end tells the policies who denied it, so its question has to be judged first.
                waits = type(event) is wire.ToolDone and (event.session, event.call) in self._unjudged
                if waits or len(self._round) >= ROUND_EVENTS:
                    await self._judge(outcome)
                place = places.get(event.session)
                if place is None:
                    place = places[event.session] = Place(self.states, batch.host, event.session)
                if type(event) is wire.Applied:
                    outcome.applied.append((batch.host, event))
                for translated in self.translator.translate(place, event):
                    asks = type(translated) in QUESTIONS
                    self._post(batch, place, translated, event if asks and isinstance(event, wire.Question) else None)
            for place in places.values():
                if not place.session.running:
                    place.rest()
        await self._judge(outcome)
        return outcome

    def save(self, outcome: Outcome) -> None:
        """Call inside a transaction, followed by `states.write()`. It gives the decisions their ids."""
        for decision in outcome.decisions:
            ledger.save_decision(self.db, decision)
        for host, applied in outcome.applied:
            ledger.settle_decisions(self.db, host, applied.decisions, applied.status)
        for host, record in outcome.records:
            ledger.save_turn(self.db, host, record)
        for key, bridge in outcome.running.items():
            if bridge:
                self.db.execute("INSERT OR REPLACE INTO running VALUES (?, ?, ?)", (*key, bridge))
            else:
                self.db.execute("DELETE FROM running WHERE host = ? AND session = ?", key)

    def discard(self) -> None:
        self.states.discard()
        self._round.clear()
        self._unjudged.clear()
        for worker in self._workers:
            worker.inbox.clear()

    async def _interrupt(self, bridge: str, outcome: Outcome) -> None:
        for host, session in self.db.execute(
            "SELECT host, session FROM running WHERE bridge = ?", (bridge,)
        ).fetchall():
            place = Place(self.states, host, session)
            self._post(Batch(host, bridge, ()), place, events.Interrupted(self.translator.context(place)), None)
            if len(self._round) >= ROUND_EVENTS:
                await self._judge(outcome)

    def _post(self, batch: Batch, place: Place, event: events.Event, question: wire.Question | None) -> None:
        said: Said = []
        opened = None
        if isinstance(event, events.ToolCall):
            opened = place.session.calls[event.call.id]
            self._unjudged.add((place.id, event.call.id))
        self._round.append((batch, event, question, opened, said))
        for scope, workers in self._listeners[type(event)].items():
            letter = (event, place.rows.get(scope) or place.row(scope), said)
            for worker in workers:
                worker.inbox.append(letter)

    async def _judge(self, outcome: Outcome) -> None:
        busy = [worker for worker in self._workers if worker.inbox]
        if busy:
            finished = asyncio.get_running_loop().create_future()
            left = len(busy)

            def done() -> None:
                nonlocal left
                left -= 1
                if not left and not finished.done():
                    finished.set_result(None)

            for worker in busy:
                worker.wake(done)
            await finished
        for asked in self._round:
            self._conclude(asked, outcome)
        self._round.clear()
        self._unjudged.clear()

    def _conclude(self, asked: _Asked, outcome: Outcome) -> None:
        batch, event, question, opened, said = asked
        if type(event) in TURN_EDGES:
            outcome.running[batch.host, event.ctx.session] = batch.bridge if type(event) is events.TurnStart else None
        issued, delay_ms = [], 0
        if said:
            outcome.records += [(batch.host, answer.turn) for _, answer in said if isinstance(answer, Record)]
            decisions, delay_ms = weigh(
                *(batch.host, event, said),
                act=not (self.paused or (question and question.expired)),
                observing=self.settings.mode == "observe",
                deny_on_failure=self.settings.bridge.on_failure == "deny",
            )
            outcome.decisions += decisions
            issued = [decision for decision in decisions if decision.status == "issued"]
            if opened:
                opened.denied_by = tuple(dict.fromkeys(d.policy for d in decisions if d.command in ("deny", "stop")))
        if question and not question.expired:
            outcome.verdicts.setdefault(batch.bridge, []).append(Verdict(question.id, issued, delay_ms))
