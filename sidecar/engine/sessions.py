"""Follows sessions, their trees and their open calls, and turns each wire event into events for the policies."""

from msgspec import Struct

from policies import events
from policies.events import Call, Context, Usage
from policies.facts import Facts
from policies.guards import step_gate
from policies.policy import Scope
from policies.tools import OTHER, Folder, describe
from sidecar.days import Days
from sidecar.engine.prices import Tariff
from sidecar.protocol import wire
from sidecar.settings import Settings
from sidecar.store.states import ENGINE, Row, States, state_key

OPEN_CALLS = 256
RECENT_EDITS = 32


class OpenCall(Struct, gc=False, array_like=True):
    call: Call
    denied_by: tuple[str, ...] = ()


class Session(Struct, gc=False, omit_defaults=True):
    root: str = ""
    parent: str | None = None
    project: str = ""
    workspace: str = ""
    windows: bool = False
    prompt: int = 0
    turn: int = 0
    running: bool = False
    at: int = 0
    mono: int = 0
    calls: dict[str, OpenCall] = {}


class Tree(Struct, gc=False, omit_defaults=True):
    changes: int = 0
    edits: int = 0
    recent: list[int] = []
    """The keys of the latest mutations."""


class Place:
    """A session, and the rows of state that it shares in."""

    __slots__ = ("host", "id", "rows", "session", "states", "tree")

    def __init__(self, states: States, host: str, session: str) -> None:
        row = states.row(state_key("session", host, session))
        self.states, self.host, self.id = states, host, session
        self.session = row.get(ENGINE, Session)
        self.rows: dict[Scope, Row] = {"session": row}
        self.tree = self.row("tree").get(ENGINE, Tree)

    def row(self, scope: Scope) -> Row:
        row = self.rows.get(scope)
        if row is None:
            row = self.rows[scope] = self.states.row(self._key(scope))
        return row

    def next_prompt(self) -> None:
        self.states.resting.add(self._key("prompt"))
        self.rows.pop("prompt", None)
        self.session.prompt += 1

    def rest(self) -> None:
        """Between turns a session needs no memory."""
        self.states.resting.update((self.rows["session"].key, self._key("tree"), self._key("prompt")))

    def _key(self, scope: Scope) -> str:
        name = self.session.project if scope == "project" else self.session.root or self.id
        return state_key(scope, self.host, f"{name}/{self.session.prompt}" if scope == "prompt" else name)


class Translator:
    def __init__(self, states: States, settings: Settings) -> None:
        self.facts = Facts()
        self._states = states
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.days = Days(settings.zone())
        self._tools = settings.all_tools()
        self._exempt = frozenset(settings.table(step_gate.POLICY).exempt)
        self._tariff = Tariff(settings.prices)
        self._reset_each_turn = settings.reset_at == "turn"

    def context(self, place: Place) -> Context:
        """As of the session's latest event."""
        s, tree = place.session, place.tree
        day = self.days.of(s.at)
        return Context(place.id, s.turn, s.at, s.mono, day, s.parent, s.project, tree.changes, tree.edits, self.facts)

    def translate(self, place: Place, event: wire.Event) -> list[events.Event]:
        """A question comes last in the list."""
        session = place.session
        self._states.changed.add(place.rows["session"])
        if isinstance(event, wire.Session):
            self._announce(place, event)
            return []
        # A turn's start or end may be missing: the harness crashed, or the bridge had to drop events.
        opens = isinstance(event, wire.TurnStart) or event.turn > session.turn
        out: list[events.Event] = [self._end(place, "interrupted")] if opens and session.running else []
        session.at, session.mono = event.at, event.mono
        if opens:
            session.turn, session.running = event.turn, True
            out.append(events.TurnStart(self.context(place)))
            if self._reset_each_turn:
                out.append(events.Reset(self.context(place), "turn"))
        if translated := self._translate(place, event):
            out.append(translated)
        return out

    def _translate(self, place: Place, event: wire.Event) -> events.Event | None:
        match event:
            case wire.ToolCall():
                return events.ToolCall(self.context(place), self._open(place.session, event), event.text)
            case wire.ToolDone():
                return self._close(place, event)
            case wire.Step():
                self._tariff.expect(event.model)
                return events.Step(self.context(place))
            case wire.ModelDone():
                return self._price(self.context(place), event)
            case wire.TurnEnd() if place.session.running:
                return self._end(place, event.reason)
            case wire.Message(kind="person") if not place.session.parent:
                place.next_prompt()
                return events.Reset(self.context(place), "prompt")
            case wire.Message(kind="goal"):
                return events.Reset(self.context(place), "goal")
            case wire.CutOff():
                return events.CutOff(self.context(place), event.queued, event.digest, event.in_call)
            case wire.Applied(command="followup", status="applied"):
                return events.FollowupSent(self.context(place))
            case wire.ModelRetry():
                return events.ModelRetry(self.context(place))
            case wire.Compaction():
                return events.Compacted(self.context(place))
            case wire.Gap():
                return events.Gap(self.context(place), event.lost)
        return None

    def _announce(self, place: Place, event: wire.Session) -> None:
        session = place.session
        session.workspace, session.windows = event.workspace, event.platform == "windows"
        if session.root:
            return
        session.root, session.parent, session.project = event.parent or place.id, event.parent, event.workspace
        if event.parent:
            parent = Place(self._states, place.host, event.parent).session
            session.root, session.prompt = parent.root or event.parent, parent.prompt
            session.project = parent.project or event.workspace
        place.rows = {"session": place.rows["session"]}
        place.tree = place.row("tree").get(ENGINE, Tree)

    def _end(self, place: Place, reason: str) -> events.TurnEnd:
        place.session.running = False
        place.session.calls.clear()
        return events.TurnEnd(self.context(place), reason)

    def _open(self, session: Session, event: wire.ToolCall) -> Call:
        exempt = event.tool in self._exempt
        call = Call(
            event.call,
            event.tool,
            event.digest,
            nested=event.nested,
            exempt=exempt,
            can_background=event.can_background,
        )
        folder = Folder(event.cwd or session.workspace, session.workspace, session.windows)
        call = describe(call, self._tools.get(event.tool, OTHER), event.text, event.sizes, folder)
        if len(session.calls) >= OPEN_CALLS:
            del session.calls[next(iter(session.calls))]
        session.calls[call.id] = OpenCall(call)
        return call

    def _close(self, place: Place, event: wire.ToolDone) -> events.ToolDone | None:
        opened = place.session.calls.pop(event.call, None)
        if opened is None:
            return None
        call = opened.call
        status = event.exit if call.kind == "shell" else 0
        if event.outcome == "ok" and not status and call.kind in ("write", "shell"):
            self._count_change(place, call)
        denied_by = opened.denied_by
        if event.unchecked:
            denied_by = ("on_failure",) if event.outcome == "denied" else ()
        return events.ToolDone(
            self.context(place),
            call,
            event.outcome,
            status,
            event.digest,
            event.empty,
            event.promoted,
            event.started,
            event.ms,
            denied_by,
            event.unchecked,
        )

    def _count_change(self, place: Place, call: Call) -> None:
        tree = place.tree
        self._states.changed.add(place.rows["tree"])
        tree.changes += 1
        if call.writes and call.key not in tree.recent:
            tree.edits += 1
            tree.recent = [*tree.recent[1 - RECENT_EDITS :], call.key]

    def _price(self, ctx: Context, event: wire.ModelDone) -> events.ModelDone:
        usage = Usage(event.input, event.output, event.cache_read, event.cache_write)
        cost = self._tariff.cost(event.provider, event.model, usage, max(0, event.at - event.ms))
        return events.ModelDone(
            ctx, event.model, event.purpose, event.finish, event.ms, event.first_chunk_ms, usage, cost, event.text_chars
        )
