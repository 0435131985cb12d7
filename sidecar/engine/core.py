"""Hands a batch of events to the policies' tasks, and returns what is to be stored and answered."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Literal, NamedTuple, Self

from msgspec import Struct

from policies import events
from policies.contract import QUESTIONS, topic_of
from policies.traits import Traits
from sidecar.days import Days
from sidecar.engine import control
from sidecar.engine.calls import Inspection
from sidecar.engine.interrupt import Interrupter
from sidecar.engine.logged_spend import Span
from sidecar.engine.profiles import Profiles
from sidecar.engine.sessions import OpenCall, Session, SharedState
from sidecar.engine.state import Halt
from sidecar.engine.translation import Translator, opens_turn
from sidecar.engine.verdict import CombineRules, Verdict, combine
from sidecar.engine.worker import Answer, Worker
from sidecar.protocol import wire
from sidecar.settings import Settings
from sidecar.store import Changes, Store
from sidecar.store.store import Settled

ROUND_EVENTS = 1024
WAITS: dict[str, Literal["held", "resuming"]] = {"hold": "held", "retry": "resuming"}


class Batch(NamedTuple):
    """One bridge's events, in order."""

    host: str
    bridge: str
    events: Iterable[wire.Event]


@dataclass(slots=True)
class Judgement:
    """The result of some batches: the changes to store and the verdicts to send."""

    changes: Changes = field(default_factory=Changes)
    verdicts: dict[str, list[Verdict]] = field(default_factory=dict)
    """By bridge."""


class _Posted(Struct, gc=False):
    """An event in the round that is under way."""

    bridge: str
    session: Session
    event: events.Event
    answers: list[Answer]
    question: wire.Question | None
    opened: OpenCall | None = None
    halt: Halt | None = None


class Engine:
    """Runs the policies. Use it in a `with` block, inside a running loop, with one `decide` at a time."""

    def __init__(
        self, store: Store, settings: Settings, harnesses: Mapping[str, Traits], interrupter: Interrupter | None = None
    ) -> None:
        self.store = store
        self.around = SharedState(store)
        self.translator = Translator(settings)
        self.settings_error = ""
        """Why the file's settings are not the ones in force. A stop says so, or the person would not know why."""
        self._harnesses, self._interrupter = harnesses, interrupter or Interrupter()
        self.faults: Counter[tuple[str, str]] = Counter()
        """By policy and kind."""
        self._workers: list[Worker] = []
        self._round: list[_Posted] = []
        self._unjudged: set[tuple[str, str]] = set()
        """The session of each question in the round, with the call's id if it is about one."""
        self.configure(settings)
        for worker in self._workers:
            if worker.name == self._interrupter.hung_last_time and not worker.built_in:
                worker.suspend("it did not return, and the daemon had to be restarted")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            worker.stop()

    def configure(self, settings: Settings) -> None:
        """Puts new settings in force. If it raises, the old ones stay."""
        days, changed = Days(settings.zone()), self.store.cache.changed
        workers = [
            Worker(policy, changed, self.faults, None if settings.is_built_in(policy) else self._interrupter)
            for policy in settings.policies
        ]
        try:
            profiles = Profiles(settings, self._harnesses, workers)
            self.translator.configure(settings)
            workers, self._workers = self._workers, workers
        finally:
            for worker in workers:
                worker.stop()
        self.settings = settings
        self.around.days, self.around.profiles = days, profiles

    def settings_error_for(self, host: str) -> str:
        """Returns why the settings were refused. Other hosts get no detail, which may quote a third host's override."""
        is_own = host == self.settings.broker.username
        return self.settings_error if is_own else self.settings_error and "the daemon's log has the cause"

    def suspended(self) -> dict[str, str]:
        """Returns the suspended policies, each with the cause."""
        return {worker.name: worker.suspended_for for worker in self._workers if monotonic() < worker.suspended_until}

    async def session(self, host: str, name: str) -> Session:
        return await Session.open(self.around, host, name)

    async def tell(self, told: Iterable[tuple[Session, events.Event]], judgement: Judgement) -> None:
        """Runs the policies on events that come from the daemon itself, and not from a bridge."""
        try:
            for session, event in told:
                self._post("", session, event, None)
                if len(self._round) >= ROUND_EVENTS:
                    await self._judge(judgement)
            await self._judge(judgement)
            await self.store.allot_ids(judgement.changes.decisions)
        except BaseException:
            self.discard()
            raise

    async def decide(self, batches: Iterable[Batch], gone: Iterable[str] = ()) -> Judgement:
        """Judges the batches in memory; commit the result's changes next. `gone` names bridges that went away."""
        judgement = Judgement()
        try:
            for bridge in gone:
                await self._interrupt(bridge, judgement)
            for batch in batches:
                await self._take(batch, judgement)
        except BaseException:
            self.discard()  # or the next writer would commit half a batch
            raise
        await self.tell((), judgement)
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
            # A call's end tells the policies who denied it, and a turn's who stopped it, so questions are judged first.
            kind = type(event)
            follows_question = type(event) is wire.ToolDone and (event.session, event.call) in self._unjudged
            if follows_question or (kind is wire.TurnEnd and self._unjudged) or len(self._round) >= ROUND_EVENTS:
                await self._judge(judgement)
            session = sessions.get(event.session)
            if session is None:
                session = sessions[event.session] = await self.session(batch.host, event.session)
            skipped = 0
            if event.place:
                if (skipped := event.place - session.place_in(event.source) - 1) < 0:
                    continue
                session.advance_to(event)
            if type(event) is wire.ModelDone:
                self.around.logged_spend.withdraw(Span(batch.host, event.session, event.at - event.ms, event.at))
            if event.key and session.is_copy(event):
                continue
            if type(event) is wire.Applied:
                settled = Settled(batch.host, event.session, event.turn, event.decisions, event.status)
                judgement.changes.settled.append(settled)
            if event.turn < session.state.turn and await session.is_of_earlier_turn(event):
                session = await session.for_late_events()
                session.release()
            if type(event) is wire.Session:
                await session.announce(event)
                continue
            if opens_turn(session, event) and session.state.running and not session.late:
                await self._judge(judgement)
                await session.keep_unfinished_turn()
            if skipped and event.source and kind not in (wire.TurnStart, wire.Gap):
                gap = wire.Gap(session=event.session, turn=event.turn, at=event.at, mono=event.mono, lost=skipped)
                await self._hear(batch.bridge, session, gap, judgement)
            await self._hear(batch.bridge, session, event, judgement)
        for session in sessions.values():
            if not session.state.running:
                session.release()

    async def _hear(self, bridge: str, session: Session, event: wire.Event, judgement: Judgement) -> None:
        question = event if isinstance(event, wire.Question) else None
        if type(event) is wire.ToolCall and event.answer:
            await control.take_answer(self, session, event, judgement)
        for translated in await self.translator.translate(session, event):
            if isinstance(translated, Inspection):
                assert question
                verdict = Verdict(question.id, "inspect", paths=translated.paths)
                judgement.verdicts.setdefault(bridge, []).append(verdict)
            else:
                self._post(bridge, session, translated, question if type(translated) in QUESTIONS else None)
        # A bridge that was taken for gone may come back in mid-turn, and then go for good.
        state = session.state
        if (on := bridge if state.running else "") != state.bridge or (not on and type(event) is wire.TurnEnd):
            state.bridge = on
            if not session.late:
                judgement.changes.running[session.host, session.id] = on or None

    async def _interrupt(self, bridge: str, judgement: Judgement) -> None:
        for host, name in await self.store.run(lambda: self.store.running.on_bridge(bridge)):
            session = await self.session(host, name)
            session.state.bridge, judgement.changes.running[host, name] = "", None
            session.touch("session")
            self._post(bridge, session, events.Interrupted(session.context()), None)
            if len(self._round) >= ROUND_EVENTS:
                await self._judge(judgement)

    def _post(self, bridge: str, session: Session, event: events.Event, question: wire.Question | None) -> None:
        """Adds an event to the round, and to the inbox of each policy that wants it."""
        posted = _Posted(bridge, session, event, [], question)
        if question:
            posted.halt = session.tree.halt if session.halted else None
            call = event.call.id if isinstance(event, events.ToolCall) else ""
            posted.opened = session.state.calls.get(call)
            self._unjudged.add((session.id, call))
            if type(question) is wire.ToolCall and question.look_ahead:
                for scope, _ in session.profile.rules.listeners[events.Step]:
                    session.row(scope)  # it is loaded with the round's others
        self._round.append(posted)
        rows, answers = session.rows, posted.answers
        only = posted.opened.asked_by if posted.opened else ()
        for scope, policies in session.profile.rules.listeners[topic_of(event)]:
            row = rows.get(scope) or session.row(scope)
            for bound in policies:
                if not only or bound.worker.name in only:
                    bound.worker.inbox.append((bound, event, row, answers))

    async def _judge(self, judgement: Judgement) -> None:
        """Ends the round: loads its state, lets every policy answer, and combines the answers."""
        await self.store.load()
        while busy := [worker for worker in self._workers if worker.inbox]:
            for worker in busy:
                worker.wake()
            await asyncio.sleep(0)
        for posted in self._round:
            self._conclude(posted, judgement)
        self._round.clear()
        self._unjudged.clear()

    def _conclude(self, posted: _Posted, judgement: Judgement) -> None:
        session, question = posted.session, posted.question
        if not (question or posted.answers):
            return
        state, rules, pause = session.state, session.profile.rules, session.pause
        verdict = Verdict(question.id if question else 0, settings={"paused": True} if pause else rules.for_bridge)
        acts, deniers = not (question and question.expired), []
        if posted.answers:
            how = CombineRules(
                acts=acts and not posted.halt,
                pause=pause,
                deny_on_failure=rules.settings.bridge.on_failure == "deny",
                held=state.waiting == "held",
                topics=rules.settings.alert_topics(),
                settings_error=self.settings_error_for(session.host),
            )
            deniers = combine(posted.event, posted.answers, how, judgement.changes, verdict)
        if not (question and acts):
            return
        if posted.halt:
            verdict.command = "stop" if "stop" in session.profile.origin.abilities or not posted.opened else "deny"
            verdict.text, deniers = posted.halt.text, [events.PERSON]
        elif verdict.command == "stop" and state.running:
            first = next(decision for decision in verdict.reasons if decision.command == "stop")
            state.stop = (first.policy, first.text)
        if state.notice and isinstance(question, wire.Step | wire.ToolCall):
            verdict.told, state.notice = state.notice * ("notice" in session.profile.origin.abilities), ""
        if posted.opened:
            posted.opened.denied_by = tuple(dict.fromkeys(deniers))
            if verdict.command == "ask":
                posted.opened.asked_by, posted.opened.offer = tuple(d.policy for d in verdict.reasons), verdict.offer
        if state.waiting != "approval":
            state.waiting = WAITS.get(verdict.command, "")
        if type(question) is wire.ToolCall and question.look_ahead and verdict.command == "allow" and not deniers:
            verdict.clears_step = self._ignores_step(session)
        judgement.verdicts.setdefault(posted.bridge, []).append(verdict)

    def _ignores_step(self, session: Session) -> bool:
        """Returns whether a question before a step would, just now, be allowed and leave no trace."""
        step, rows = self.translator.step_of(session), session.rows
        listeners = session.profile.rules.listeners[events.Step]
        return not (session.halted or session.late) and all(
            scope in rows and bound.ignores(step, rows[scope]) for scope, policies in listeners for bound in policies
        )
