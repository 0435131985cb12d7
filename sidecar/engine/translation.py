"""Turns each wire event into events for the policies, and keeps the session's state in step with it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from policies import events
from policies.contract import exit_status
from policies.events import Call, Context, Origin, Usage
from policies.facts import Facts
from policies.tools import OTHER, Folder, Tool, describe
from policies.traits import Traits
from sidecar.days import Days
from sidecar.engine.prices import Tariff
from sidecar.engine.sessions import OpenCall, Session
from sidecar.protocol import wire
from sidecar.settings import Settings

OPEN_CALLS = 256
ON_FAILURE = "on_failure"
"""The ledger's name for whatever denied a call while the daemon was away."""


class Profile(NamedTuple):
    """What follows from a session's host, harness and abilities."""

    origin: Origin
    tools: dict[str, Tool]
    exempt: frozenset[str]


class Translator:
    def __init__(self, settings: Settings, harnesses: Mapping[str, Traits]) -> None:
        """The first of `harnesses` is assumed for a bridge that names none."""
        self.facts = Facts()
        self._harnesses = harnesses
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.days = Days(settings.zone())
        self._settings = settings
        self._tariff = Tariff(settings.prices)
        self._profile = lru_cache(1024)(self._work_out_profile)

    def profile(self, session: Session) -> Profile:
        return self._profile(session.host, session.state.harness, session.state.abilities)

    def context(self, session: Session) -> Context:
        """As of the session's latest event."""
        state = session.state
        return Context(
            session=session.id,
            turn=state.turn,
            at=state.at,
            mono=state.mono,
            day=self.days.of(state.at),
            parent=state.parent,
            project=state.project,
            changes=session.tree.changes,
            edits=session.tree.edits,
            facts=self.facts,
            origin=self.profile(session).origin,
        )

    def translate(self, session: Session, event: wire.Event) -> list[events.Event]:
        """A question comes last in the list."""
        state = session.state
        session.touch("session")
        # A turn's start or end may be missing: the harness crashed, or the bridge had to drop events.
        opens = isinstance(event, wire.TurnStart) or event.turn > state.turn
        out: list[events.Event] = [self._end(session, "interrupted")] if opens and state.running else []
        state.at, state.mono = event.at, event.mono
        if opens:
            state.turn, state.running = event.turn, True
            out.append(events.TurnStart(self.context(session)))
            if self._settings.reset_at == "turn":
                out.append(events.Reset(self.context(session), "turn"))
        if translated := self._translate(session, event):
            out.append(translated)
        return out

    def _translate(self, session: Session, event: wire.Event) -> events.Event | None:
        match event:
            case wire.ToolCall():
                return events.ToolCall(self.context(session), self._open(session, event), event.text)
            case wire.ToolDone():
                return self._close(session, event)
            case wire.Step():
                self._tariff.expect(event.model)
                return events.Step(self.context(session))
            case wire.ModelDone():
                return self._price(self.context(session), event)
            case wire.TurnEnd() if session.state.running:
                return self._end(session, event.reason, event.failure)
            case wire.Message(kind="person") if not session.state.parent:
                session.next_prompt()
                return events.Reset(self.context(session), "prompt")
            case wire.Message(kind="goal"):
                return events.Reset(self.context(session), "goal")
            case wire.CutOff():
                return events.CutOff(self.context(session), event.queued, event.digest, event.in_call)
            case wire.Applied(command="followup", status="applied"):
                return events.FollowupSent(self.context(session))
            case wire.ModelRetry():
                return events.ModelRetry(self.context(session))
            case wire.Compaction():
                return events.Compacted(self.context(session))
            case wire.Gap():
                return events.Gap(self.context(session), event.lost)
        return None

    def _work_out_profile(self, host: str, harness: str, abilities: frozenset[str] | None) -> Profile:
        traits = self._harnesses.get(harness or next(iter(self._harnesses))) or Traits(harness)
        origin = Origin(host, traits.name, traits.abilities if abilities is None else abilities, traits.phrases)
        return Profile(origin, self._settings.tools_for(traits), self._settings.exempt_for(traits))

    def _end(self, session: Session, reason: str, failure: str = "") -> events.TurnEnd:
        session.state.running = False
        session.state.calls.clear()
        return events.TurnEnd(self.context(session), reason, failure)

    def _open(self, session: Session, event: wire.ToolCall) -> Call:
        state, profile = session.state, self.profile(session)
        call = Call(
            event.call,
            event.tool,
            event.digest,
            nested=event.nested,
            exempt=event.tool in profile.exempt,
            can_background=event.can_background,
        )
        folder = Folder(event.cwd or state.workspace, state.workspace, state.windows)
        call = describe(call, profile.tools.get(event.tool, OTHER), event.text, event.sizes, folder)
        if len(state.calls) >= OPEN_CALLS:
            del state.calls[next(iter(state.calls))]
        state.calls[call.id] = OpenCall(call)
        return call

    def _close(self, session: Session, event: wire.ToolDone) -> events.ToolDone | None:
        opened = session.state.calls.pop(event.call, None)
        if opened is None:
            return None
        status = exit_status(opened.call, event.exit)
        if session.tree.note(opened.call, event.outcome, status):
            session.touch("tree")
        denied_by = opened.denied_by
        if event.unchecked:
            denied_by = (ON_FAILURE,) if event.outcome == "denied" else ()
        return events.ToolDone(
            self.context(session),
            opened.call,
            outcome=event.outcome,
            exit=status,
            result=event.digest,
            empty=event.empty,
            promoted=event.promoted,
            started=event.started,
            ms=event.ms,
            denied_by=denied_by,
            unchecked=event.unchecked,
        )

    def _price(self, ctx: Context, event: wire.ModelDone) -> events.ModelDone:
        usage = Usage(event.input, event.output, event.cache_read, event.cache_write)
        began = max(0, event.at - event.ms)
        return events.ModelDone(
            ctx,
            model=event.model,
            provider=event.provider,
            purpose=event.purpose,
            finish=event.finish,
            ms=event.ms,
            first_chunk_ms=event.first_chunk_ms,
            usage=usage,
            cost=self._tariff.cost(event.provider, event.model, usage, began),
            text_chars=event.text_chars,
        )
