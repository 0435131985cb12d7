"""Gathers a log's events into turns, and has the meter make each turn's record. No other policy is run."""

from collections.abc import Container, Iterator

from msgspec import Struct
from msgspec.structs import replace

from policies import events, meter
from policies.record import TurnRecord
from sidecar.engine.prices import Tariff
from sidecar.harnesses.log_lines import Mark
from sidecar.harnesses.log_reader import REMAINDER, Item, Reply
from sidecar.protocol import wire
from sidecar.store.logs import key_of

_METER = meter.Settings()


class LoggedCall(Struct, array_like=True, gc=False, tag=1):
    """A tool call that has ended, as far as the meter counts it."""

    reply: int
    tool: str
    nested: bool
    at: int
    outcome: events.Outcome
    started: int
    ms: int


class LoggedEvent(Struct, array_like=True, gc=False, tag=0):
    """Any other event that the meter counts."""

    reply: int
    """The number of the reply that it is, or that it follows, from 1."""
    event: wire.ModelDone | wire.TurnEnd | wire.ModelRetry | wire.Applied | wire.Gap


class LoggedTurn(Struct, array_like=True):
    session: wire.Session
    number: int
    started: int
    events: list[LoggedEvent | LoggedCall] = []
    replies: int = 0
    keys: dict[int, int] = {}
    """The numbers of the replies that other logs may hold too, by a digest of their ids."""

    @property
    def key(self) -> int:
        """Identifies the turn by its start, since its number changes if the log is rewritten."""
        return key_of(f"{self.session.session}/{self.started}")

    def remainders(self) -> set[int]:
        """Returns the numbers of the replies that stand for a session's total, and not for a request of this turn."""
        return {reply for reply, done in self.requests() if done.purpose == REMAINDER}

    def requests(self) -> Iterator[tuple[int, wire.ModelDone]]:
        """Yields each reply, after its number."""
        for each in self.events:
            if type(each) is LoggedEvent and type(each.event) is wire.ModelDone:
                yield each.reply, each.event

    def add_reply(self, done: wire.ModelDone) -> None:
        self.replies += 1
        self.events.append(LoggedEvent(self.replies, done))


def gather(items: Iterator[Item]) -> Iterator[tuple[list[LoggedTurn], Mark | None]]:
    """Yields the turns before each mark, and then the remaining ones. A turn that asked no model is left out."""
    sessions: dict[str, wire.Session] = {}
    latest: dict[str, LoggedTurn] = {}
    turns: list[LoggedTurn] = []
    open_calls: dict[tuple[str, str], tuple[LoggedTurn, int, wire.ToolCall]] = {}
    for item in items:
        if type(item) is Reply:
            turn = latest[item.done.session]
            if turn.keys.setdefault(key_of(item.id), turn.replies + 1) > turn.replies:
                turn.add_reply(item.done)
        elif type(item) is wire.ToolCall:
            if turn_ := latest.get(item.session):
                open_calls[item.session, item.call] = turn_, turn_.replies, item
        elif type(item) is wire.ToolDone:
            opened = open_calls.pop((item.session, item.call), None)
            if opened and opened[0] is latest[item.session]:
                turn, reply, call = opened
                ended = LoggedCall(reply, call.tool, call.nested, item.at, item.outcome, item.started, item.ms)
                turn.events.append(ended)
        elif type(item) is wire.TurnStart:
            turns.append(LoggedTurn(sessions[item.session], item.turn, item.at))
            latest[item.session] = turns[-1]
        elif type(item) is wire.Session:
            sessions[item.session] = item
        elif type(item) is wire.ModelDone and item.session in latest:
            latest[item.session].add_reply(item)
        elif isinstance(item, wire.TurnEnd | wire.ModelRetry | wire.Applied | wire.Gap) and item.session in latest:
            latest[item.session].events.append(LoggedEvent(latest[item.session].replies, item))
        elif not isinstance(item, wire.Event):
            if isinstance(item, Mark):  # or else a Rewind
                yield [turn for turn in turns if turn.replies], item
            latest, turns, open_calls = {}, [], {}
    yield [turn for turn in turns if turn.replies], None


def record_of(turn: LoggedTurn, harness: str, tariff: Tariff, copies: Container[int] = ()) -> TurnRecord:
    """Returns the turn's record, without the replies whose numbers are in `copies`, and their calls."""
    session, started = turn.session, turn.started
    if 1 in copies:
        started = next(done.at - done.ms for reply, done in turn.requests() if reply not in copies)
    project, origin = session.project or session.workspace, events.Origin(harness=harness)
    ctx = events.Context(
        session.session, turn.number, started, started, parent=session.parent, project=project, origin=origin
    )
    state, _ = meter.decide(_METER, meter.State(), events.TurnStart(ctx))
    for each in turn.events:
        is_own = each.reply not in copies or (type(each) is LoggedEvent and type(each.event) is wire.TurnEnd)
        if is_own and (event := _for_meter(each, ctx, tariff)):
            state, _ = meter.decide(_METER, state, event)
    record = meter.record(state, ctx, state.reason or "interrupted")
    return replace(record, from_log=True, gate=0, gate_source="", suggestion="")


def _for_meter(logged: LoggedEvent | LoggedCall, turn: events.Context, tariff: Tariff) -> events.Event | None:
    if isinstance(logged, LoggedCall):
        ctx, call = replace(turn, at=logged.at, mono=logged.at), events.Call("", logged.tool, nested=logged.nested)
        return events.ToolDone(ctx, call, logged.outcome, started=logged.started, ms=logged.ms)
    event = logged.event
    ctx = replace(turn, at=event.at, mono=event.at)
    match event:
        case wire.ModelDone():
            return tariff.charge(ctx, event)
        case wire.TurnEnd():
            return events.TurnEnd(ctx, event.reason, event.failure)
        case wire.ModelRetry() | wire.Applied(command="retry"):
            return events.ModelRetry(ctx, resumed=type(event) is wire.Applied)
        case wire.Gap():
            return events.Gap(ctx, event.lost)
    return None
