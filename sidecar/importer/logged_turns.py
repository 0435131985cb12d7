"""Gathers a log's events into turns, and makes a turn's record as the meter would, with no policy run."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from heapq import nlargest

from policies import advice
from policies.events import Usage
from policies.meter import SLOWEST
from policies.record import ModelUse, SlowCall, Tokens, TurnRecord
from policies.units import duration, to_usd
from sidecar.engine.prices import Tariff
from sidecar.harnesses.log_lines import Mark
from sidecar.harnesses.log_reader import Item, Reply
from sidecar.protocol import wire


def key_of(data: bytes) -> int:
    """63 bits, which any store can hold."""
    return int.from_bytes(blake2b(data, digest_size=8).digest()) >> 1


@dataclass(slots=True)
class LoggedTurn:
    session: wire.Session
    number: int
    started: int
    end: wire.TurnEnd | None = None
    replies: list[wire.ModelDone] = field(default_factory=list)
    keys: dict[int, int] = field(default_factory=dict)
    """For the replies that other logs may hold too: by a digest of its id, the position in `replies`."""
    calls: list[tuple[int, str, wire.ToolDone]] = field(default_factory=list)
    """Each with the position of the reply that asked for it, and its tool."""
    retries: int = 0
    resumes: int = 0
    incomplete: bool = False

    @property
    def key(self) -> int:
        """A turn is known by its start, since its number changes if the log is rewritten."""
        return key_of(f"{self.session.session}/{self.started}".encode())


def gather(items: Iterator[Item]) -> Iterator[tuple[list[LoggedTurn], Mark | None]]:
    """The turns before each mark, and at last those that follow them all. A turn that asked no model is left out."""
    sessions: dict[str, wire.Session] = {}
    latest: dict[str, LoggedTurn] = {}
    turns: list[LoggedTurn] = []
    asked: dict[str, tuple[int, str]] = {}
    for item in items:
        if type(item) is Reply:
            turn = latest[item.done.session]
            if turn.keys.setdefault(key_of(item.id.encode()), len(turn.replies)) == len(turn.replies):
                turn.replies.append(item.done)
        elif type(item) is wire.ToolCall:
            if not item.nested and item.session in latest:
                asked[item.call] = (len(latest[item.session].replies) - 1, item.tool)
        elif type(item) is wire.ToolDone:
            if call := asked.pop(item.call, None):
                latest[item.session].calls.append((*call, item))
        elif type(item) is wire.TurnStart:
            turns.append(LoggedTurn(sessions[item.session], item.turn, item.at))
            latest[item.session] = turns[-1]
        elif type(item) is wire.Session:
            sessions[item.session] = item
        elif isinstance(item, wire.Event):
            _note(latest.get(item.session), item)
        else:
            if isinstance(item, Mark):  # or else a Rewind
                yield [turn for turn in turns if turn.replies], item
            latest, turns, asked = {}, [], {}
    yield [turn for turn in turns if turn.replies], None


def _note(turn: LoggedTurn | None, event: wire.Event) -> None:
    """A compaction between turns goes to the turn before, as it does live."""
    match event:
        case wire.ModelDone() if turn:
            turn.replies.append(event)
        case wire.TurnEnd() if turn:
            turn.end = event
        case wire.ModelRetry() if turn:
            turn.retries += 1
        case wire.Applied(command="retry") if turn:
            turn.retries, turn.resumes = turn.retries + 1, turn.resumes + 1
        case wire.Gap() if turn:
            turn.incomplete = True


def record_of(turn: LoggedTurn, harness: str, tariff: Tariff, copies: Container[int] = ()) -> TurnRecord:
    """`copies` are the positions of replies to leave out, with their calls. Some other reply must remain."""
    replies = [reply for position, reply in enumerate(turn.replies) if position not in copies]
    steps = [reply for reply in replies if not reply.purpose]
    calls = [(tool, done) for position, tool, done in turn.calls if position not in copies]
    ran = [(tool, done) for tool, done in calls if done.outcome in ("ok", "error")]
    started = replies[0].at - replies[0].ms if 0 in copies else turn.started
    reason = turn.end.reason if turn.end else "interrupted"
    total = max(0, (turn.end or replies[-1]).at - started)
    model_ms = min(sum([step.ms for step in steps]), total)
    tool_ms = min(_covered([done for _, done in ran]), total - model_ms)
    errors = sum([done.outcome == "error" for _, done in ran]) + (reason == "error")
    kind = advice.kind_for(total, model_ms, tool_ms, turn.retries + errors)
    slowest = nlargest(SLOWEST, [(done.ms, tool) for tool, done in ran])
    models, tokens, cost = _priced(replies, tariff)
    session = turn.session
    return TurnRecord(
        at=started + total,
        session=session.session,
        turn=turn.number,
        started_at=started,
        total_ms=total,
        model_ms=model_ms,
        tool_ms=tool_ms,
        other_ms=total - model_ms - tool_ms,
        model_calls=len(steps),
        tool_calls=len(ran),
        retries=turn.retries,
        resumes=turn.resumes,
        errors=errors,
        slowest=tuple(f"{tool} {duration(ms)}" for ms, tool in slowest),
        slowest_calls=tuple(SlowCall(tool, ms) for ms, tool in slowest),
        blocked=sum([done.outcome == "denied" for _, done in calls]),
        advice_kind="balanced" if kind == "model" and len(steps) <= 1 else kind,
        reason=reason,
        failure=turn.end.failure if turn.end else "",
        first_chunk_ms=steps[0].first_chunk_ms if steps else None,
        model=steps[-1].model if steps else "",
        models=models,
        tokens=tokens,
        cost_usd=None if cost is None else to_usd(cost),
        parent=session.parent,
        project=session.project or session.workspace,
        harness=harness,
        estimated=any(reply.estimated for reply in replies),
        incomplete=turn.incomplete or reason == "interrupted",
        from_log=True,
    )


def _priced(replies: list[wire.ModelDone], tariff: Tariff) -> tuple[tuple[ModelUse, ...], Tokens, int | None]:
    """Each model's share, and their sums. Each request is priced alone, since a long one may cost more."""
    routes: dict[tuple[str, str], list[wire.ModelDone]] = {}
    for reply in replies:
        routes.setdefault((reply.model, reply.provider), []).append(reply)
    uses, costs = [], []
    for (model, provider), own in routes.items():
        each = [
            tariff.cost(
                provider, model, Usage(r.input, r.output, r.cache_read, r.cache_write), r.at - r.ms, r.cache_write_1h
            )
            for r in own
        ]
        costs.append(cost := _sum(each))
        uses.append(ModelUse(model, provider, len(own), _tokens(own), None if cost is None else to_usd(cost)))
    return tuple(uses), uses[0].tokens if len(uses) == 1 else _tokens(replies), _sum(costs)


def _sum(costs: list[int | None]) -> int | None:
    return None if None in costs else sum(filter(None, costs))


def _tokens(replies: list[wire.ModelDone]) -> Tokens:
    fresh = output = read = written = 0
    for reply in replies:
        fresh, output = fresh + reply.input, output + reply.output
        read, written = read + reply.cache_read, written + reply.cache_write
    return Tokens(fresh, output, read, written, fresh + output + read + written)


def _covered(calls: list[wire.ToolDone]) -> int:
    """The time in which any of them ran."""
    total = reached = 0
    for start, end in sorted([(call.started, call.started + call.ms) for call in calls]):
        if end > reached:
            total, reached = total + end - max(start, reached), end
    return total
