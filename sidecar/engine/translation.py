"""Turns each wire event into events for the policies, and keeps the session's state in step with it."""

from collections import deque

from policies import events
from policies.units import remember
from sidecar.engine import agent_calls
from sidecar.engine.calls import Inspection, close_call, note_changes, open_call
from sidecar.engine.prices import Tariff, expect_vendors
from sidecar.engine.sessions import Session
from sidecar.protocol import wire
from sidecar.settings import Settings
from sidecar.settings.edits import AgentCall

UNPRICED_KEPT = 32
CALLS_KEPT = 4096

Translated = list[events.Event | Inspection]


def opens_turn(session: Session, event: wire.Event) -> bool:
    """Returns whether the event begins a turn. The `turn_start` may be missing after a crash or dropped events."""
    return type(event) is wire.TurnStart or event.turn > session.state.turn


class Translator:
    def __init__(self, settings: Settings) -> None:
        self._unpriced: dict[tuple[str, str], str] = {}
        self.ended_calls: deque[AgentCall] = deque(maxlen=CALLS_KEPT)
        """The latest calls on this machine that may have written to a file."""
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._tariff = Tariff(settings.prices)
        if settings.refuses_unpriced():
            self._tariff.preload()

    @property
    def unpriced(self) -> list[tuple[str, str]]:
        """Returns each host and model that was used without a price since the start, and still has none."""
        return [key for key, provider in self._unpriced.items() if self._tariff.lacks(provider, key[1])]

    async def translate(self, session: Session, event: wire.Event) -> Translated:
        """Returns the policies' events for one wire event. A question comes last in the list."""
        state, opens = session.state, opens_turn(session, event)
        session.touch("session")
        out: Translated = [self._end(session, "interrupted")] if opens and state.running else []
        if state.waiting in ("held", "resuming") or (type(event) is wire.Applied and event.command == "followup"):
            state.waited_ms += max(0, event.mono - state.mono)
        state.at, state.mono = event.at, event.mono
        if opens:
            state.turn, state.turn_at, state.running, state.bridge = event.turn, event.at, True, ""
            out.append(events.TurnStart(session.context()))
            if "step" not in session.profile.origin.abilities:  # no question will name the model ahead of its usage
                expect_vendors()
            if session.profile.rules.settings.reset_at == "turn":
                out.append(events.Reset(session.context(), "turn"))
        if type(event) is wire.ToolCall:
            return out + open_call(session, event)
        translated = (
            await self._hear(session, event) if type(event) is wire.Message else self._translate(session, event)
        )
        return [*out, translated] if translated else out

    def step_of(self, session: Session) -> events.Step:
        """Returns the event for a step with the session's latest model."""
        state = session.state
        return events.Step(session.context(), state.model, not self._tariff.lacks(state.provider, state.model))

    async def _hear(self, session: Session, message: wire.Message) -> events.Reset | None:
        """Decides whether a message begins a new prompt, and returns the `Reset` if so. Only this defines a prompt."""
        state = session.state
        if message.kind == "goal":
            return events.Reset(session.context(), "goal")
        # A bridge that does not tell a task from a person's message gives a subagent's task as `person`.
        tells_tasks = "task" in session.profile.origin.abilities
        if state.parent and (message.kind == "task" or (message.kind == "person" and not tells_tasks)):
            return events.Reset(session.context(), "prompt") if await session.join_prompt() else None
        if message.kind not in ("person", "schedule"):
            return None
        session.begin_prompt(by_person=message.kind == "person")
        return events.Reset(session.context(), "prompt")

    def _translate(self, session: Session, event: wire.Event) -> events.Event | None:
        state = session.state
        match event:
            case wire.ToolDone():
                if state.waiting == "approval":  # not every harness says when the person has answered
                    state.waiting = ""
                if call := agent_calls.ended(session, event):
                    self.ended_calls.append(call)
                return close_call(session, event)
            case wire.Changes():
                return note_changes(session, event)
            case wire.Windows():
                return session.take_windows(event)
            case wire.Step():
                state.provider, state.model = event.provider, event.model
                return self.step_of(session)
            case wire.ModelDone():
                if not event.purpose:
                    state.waiting = ""
                return self._price(session, event)
            case wire.TurnEnd() if state.running:
                return self._end(session, event.reason, event.failure)
            case wire.CutOff():
                return events.CutOff(session.context(), event.queued, event.digest, event.in_call)
            case wire.ModelError():
                return events.ModelError(
                    session.context(), event.code, event.status, event.retry_after_ms, event.resumes_itself
                )
            case wire.Applied(command="followup", status="applied"):
                return events.FollowupSent(session.context())
            case wire.Applied(command="retry", status="applied"):
                return events.ModelRetry(session.context(), resumed=True)
            case wire.ModelRetry():
                return events.ModelRetry(session.context())
            case wire.Compaction():
                return events.Compacted(session.context())
            case wire.Gap():
                return events.Gap(session.context(), event.lost)
            case wire.Approval():
                state.waiting = "approval" if event.waiting else ""
        return None

    def _end(self, session: Session, reason: str, failure: str = "") -> events.TurnEnd:
        state = session.state
        stop = state.stop if reason in ("stopped", "aborted") else None
        if session.tree.halt and session.halted and reason in ("stopped", "aborted"):
            stop = (events.PERSON, session.tree.halt.text)
        (stopped_by, stop_text), waited_ms = stop or ("", ""), state.waited_ms
        state.running, state.waiting, state.stop, state.waited_ms = False, "", None, 0
        state.calls.clear()
        return events.TurnEnd(
            session.context(), "stopped" if stop else reason, failure, stopped_by, stop_text, waited_ms
        )

    def _price(self, session: Session, event: wire.ModelDone) -> events.ModelDone:
        done = self._tariff.charge(session.context(), event, guess=session.profile.rules.settings.estimates_unpriced())
        if done.cost is None or done.estimated:  # `unpriced` leaves out those that do have a price
            self._unpriced = remember(self._unpriced, (session.host, event.model), event.provider, UNPRICED_KEPT)
        return done
