"""Gathers a log's events into turns, and has the meter make each turn's record. No other policy is run."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from policies import events, meter
from policies.record import TurnRecord
from sidecar.engine.prices import Tariff
from sidecar.harnesses.log_lines import Mark
from sidecar.harnesses.log_reader import REMAINDER, Item, Reply
from sidecar.protocol import wire
from sidecar.store.logs import key_of

_METER = meter.Settings()


@dataclass(slots=True)
class LoggedTurn:
    session: wire.Session
    number: int
    started: int
    events: list[tuple[int, wire.AnyEvent]] = field(default_factory=list)
    """Each with the number of the reply that it is, or that it follows, from 1."""
    replies: int = 0
    keys: dict[int, int] = field(default_factory=dict)
    """The numbers of the replies that other logs may hold too, by a digest of their ids."""

    @property
    def key(self) -> int:
        """Identifies the turn by its start, since its number changes if the log is rewritten."""
        return key_of(f"{self.session.session}/{self.started}")

    def remainders(self) -> set[int]:
        """Returns the numbers of the replies that stand for a session's total, and not for a request of this turn."""
        return {n for n, event in self.events if type(event) is wire.ModelDone and event.purpose == REMAINDER}

    def add(self, event: wire.AnyEvent) -> None:
        self.replies += type(event) is wire.ModelDone
        self.events.append((self.replies, event))


def gather(items: Iterator[Item]) -> Iterator[tuple[list[LoggedTurn], Mark | None]]:
    """Yields the turns before each mark, and then the remaining ones. A turn that asked no model is left out."""
    sessions: dict[str, wire.Session] = {}
    latest: dict[str, LoggedTurn] = {}
    turns: list[LoggedTurn] = []
    for item in items:
        if type(item) is Reply:
            turn = latest[item.done.session]
            if turn.keys.setdefault(key_of(item.id), turn.replies + 1) > turn.replies:
                turn.add(item.done)
        elif type(item) is wire.TurnStart:
            turns.append(LoggedTurn(sessions[item.session], item.turn, item.at))
            latest[item.session] = turns[-1]
        elif type(item) is wire.Session:
            sessions[item.session] = item
        elif isinstance(item, wire.Event):
            if item.session in latest:
                latest[item.session].add(item)  # type: ignore[arg-type]
        else:
            if isinstance(item, Mark):  # or else a Rewind
                yield [turn for turn in turns if turn.replies], item
            latest, turns = {}, []
    yield [turn for turn in turns if turn.replies], None


def record_of(turn: LoggedTurn, harness: str, tariff: Tariff, copies: Container[int] = ()) -> TurnRecord:
    """Returns the turn's record, without the replies whose numbers are in `copies`, and their calls."""
    own = [event for reply, event in turn.events if reply not in copies or type(event) is wire.TurnEnd]
    session, started = turn.session, turn.started
    if 1 in copies:
        started = next(event.at - event.ms for event in own if type(event) is wire.ModelDone)
    project, origin = session.project or session.workspace, events.Origin(harness=harness)
    ctx = events.Context(
        session.session, turn.number, started, started, parent=session.parent, project=project, origin=origin
    )
    state, _ = meter.decide(_METER, meter.State(), events.TurnStart(ctx))
    for event in _for_meter(own, ctx, tariff):
        state, _ = meter.decide(_METER, state, event)
    record = meter.record(state, ctx, state.reason or "interrupted")
    return replace(record, from_log=True, gate=0, gate_source="", suggestion="")


def _for_meter(logged: list[wire.AnyEvent], turn: events.Context, tariff: Tariff) -> Iterator[events.Event]:
    calls: dict[str, events.Call] = {}
    for event in logged:
        ctx = replace(turn, at=event.at, mono=event.at)
        match event:
            case wire.ModelDone():
                yield tariff.charge(ctx, event)
            case wire.ToolCall():
                calls[event.call] = events.Call(event.call, event.tool, nested=event.nested)
            case wire.ToolDone() if call := calls.pop(event.call, None):
                yield events.ToolDone(ctx, call, event.outcome, started=event.started, ms=event.ms)
            case wire.TurnEnd():
                yield events.TurnEnd(ctx, event.reason, event.failure)
            case wire.ModelRetry() | wire.Applied(command="retry"):
                yield events.ModelRetry(ctx, resumed=type(event) is wire.Applied)
            case wire.Gap():
                yield events.Gap(ctx, event.lost)
