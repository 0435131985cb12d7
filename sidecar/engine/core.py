"""The engine: hands a batch of events to the policies' tasks, and says what is to be stored and answered."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple, Self

from msgspec import Struct

from policies import events
from policies.commands import Record
from policies.contract import QUESTIONS
from policies.policy import Scope
from policies.traits import Traits
from sidecar.engine.sessions import OpenCall, Session
from sidecar.engine.translation import Translator
from sidecar.engine.verdict import Verdict, weigh
from sidecar.engine.worker import Answer, Delivery, Worker
from sidecar.protocol import wire
from sidecar.settings import Settings
from sidecar.store import Changes, Store
from sidecar.store.store import Settled

ROUND_EVENTS = 1024
TURN_EDGES = frozenset((events.TurnStart, events.TurnEnd, events.Interrupted))


class Batch(NamedTuple):
    """One bridge's events, in order."""

    host: str
    bridge: str
    events: Iterable[wire.Event]


@dataclass(slots=True)
class Judgement:
    """All that came of some batches."""

    changes: Changes = field(default_factory=Changes)
    verdicts: dict[str, list[Verdict]] = field(default_factory=dict)
    """By bridge."""


class _Posted(Struct, gc=False):
    """An event in the round that is under way."""

    bridge: str
    event: events.Event
    answers: list[Answer]
    question: wire.Question | None
    opened: OpenCall | None


class Engine:
    """Use it in a `with` block, inside a running loop. One `decide` may be under way at a time."""

    def __init__(self, store: Store, settings: Settings, harnesses: Mapping[str, Traits]) -> None:
        self.store = store
        self.translator = Translator(settings, harnesses)
        self.paused = False
        self.faults: Counter[tuple[str, str]] = Counter()
        """By policy and kind."""
        self._workers: list[Worker] = []
        self._round: list[_Posted] = []
        self._unjudged: set[tuple[str, str]] = set()
        """The session and id of each call whose question is in the round."""
        self.configure(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            worker.stop()

    def configure(self, settings: Settings) -> None:
        self.translator.configure(settings)
        # A built-in policy that is switched off still counts, so that its state is true when it comes back.
        policies = [p for p in settings.policies if settings.is_built_in(p) or settings.table(p).enabled]
        workers = [Worker(policy, settings, self.store.cache.changed, self.faults) for policy in policies]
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

    async def decide(self, batches: Iterable[Batch], gone: Iterable[str] = ()) -> Judgement:
        """Changes state in memory only: commit the judgement's changes next. `gone` names bridges that went away."""
        judgement = Judgement()
        try:
            for bridge in gone:
                await self._interrupt(bridge, judgement)
            for batch in batches:
                await self._take(batch, judgement)
            await self._judge(judgement)
            await self.store.allot_ids(judgement.changes.decisions)
        except BaseException:
            self.discard()  # or the next writer would commit half a batch
            raise
        return judgement

    def discard(self) -> None:
        """Forgets all that is not committed."""
        self.store.cache.discard()
        self._round.clear()
        self._unjudged.clear()
        for worker in self._workers:
            worker.inbox.clear()

    async def _take(self, batch: Batch, judgement: Judgement) -> None:
        sessions: dict[str, Session] = {}
        for event in batch.events:
            # A call's end tells the policies who denied it, so its question has to be judged first.
            follows_question = type(event) is wire.ToolDone and (event.session, event.call) in self._unjudged
            if follows_question or len(self._round) >= ROUND_EVENTS:
                await self._judge(judgement)
            session = sessions.get(event.session)
            if session is None:
                session = sessions[event.session] = await Session.open(self.store, batch.host, event.session)
            if type(event) is wire.Session:
                await session.announce(event)
                continue
            if type(event) is wire.Applied:
                settled = Settled(batch.host, event.session, event.turn, event.decisions, event.status)
                judgement.changes.settled.append(settled)
            for translated in self.translator.translate(session, event):
                question = event if type(translated) in QUESTIONS and isinstance(event, wire.Question) else None
                self._post(batch.bridge, session, translated, question)
        for session in sessions.values():
            if not session.state.running:
                session.rest()

    async def _interrupt(self, bridge: str, judgement: Judgement) -> None:
        for host, name in await self.store.run(lambda: self.store.running.on_bridge(bridge)):
            session = await Session.open(self.store, host, name)
            self._post(bridge, session, events.Interrupted(self.translator.context(session)), None)
            if len(self._round) >= ROUND_EVENTS:
                await self._judge(judgement)

    def _post(self, bridge: str, session: Session, event: events.Event, question: wire.Question | None) -> None:
        """Adds an event to the round, and to the inbox of each policy that wants it."""
        posted = _Posted(bridge, event, [], question, None)
        if isinstance(event, events.ToolCall):
            posted.opened = session.state.calls[event.call.id]
            self._unjudged.add((session.id, event.call.id))
        self._round.append(posted)
        for scope, workers in self._listeners[type(event)].items():
            delivery = Delivery(event, session.row(scope), posted.answers)
            for worker in workers:
                worker.inbox.append(delivery)

    async def _judge(self, judgement: Judgement) -> None:
        """Ends the round: loads its state, lets every policy answer, and weighs the answers."""
        await self.store.load()
        for finished in [worker.work() for worker in self._workers if worker.inbox]:
            await finished
        for posted in self._round:
            self._conclude(posted, judgement)
        self._round.clear()
        self._unjudged.clear()

    def _conclude(self, posted: _Posted, judgement: Judgement) -> None:
        event, question, changes = posted.event, posted.question, judgement.changes
        host = event.ctx.origin.host
        if type(event) in TURN_EDGES:
            changes.running[host, event.ctx.session] = posted.bridge if type(event) is events.TurnStart else None
        issued, delay_ms = [], 0
        if posted.answers:
            changes.records += [(host, command.turn) for _, command in posted.answers if isinstance(command, Record)]
            decisions, delay_ms = weigh(
                event,
                posted.answers,
                act=not (self.paused or (question and question.expired)),
                observing=self.settings.mode == "observe",
                deny_on_failure=self.settings.bridge.on_failure == "deny",
            )
            changes.decisions += decisions
            issued = [decision for decision in decisions if decision.status == "issued"]
            if posted.opened:
                deniers = (decision.policy for decision in decisions if decision.command in ("deny", "stop"))
                posted.opened.denied_by = tuple(dict.fromkeys(deniers))
        if question and not question.expired:
            judgement.verdicts.setdefault(posted.bridge, []).append(Verdict(question.id, issued, delay_ms))
