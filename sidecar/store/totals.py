"""Adds up turn records for reports. The stored sums and a walk over the records both count by these rules."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import add, attrgetter, neg
from typing import Literal, NamedTuple, TypeVar

from policies.record import ModelUse, Tokens, TurnRecord
from policies.units import to_nano

P = TypeVar("P")

UNKNOWN_CAUSE = "UNKNOWN"

Group = Literal["project", "model", "host", "harness", "failure"]


class Totals(NamedTuple):
    """The figures of some turns. The fields are also the columns of the table `sums`."""

    turns: int = 0
    total_ms: int = 0
    model_ms: int = 0
    tool_ms: int = 0
    other_ms: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    blocked: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    total_tokens: int = 0
    known_cost: int = 0
    """In nano-dollars, of the models that have a price."""
    unpriced_turns: int = 0
    imported_turns: int = 0
    gap_turns: int = 0
    unchecked: int = 0
    unmetered_turns: int = 0
    """Imported from a ledger that has neither tokens nor cost. They are among `unpriced_turns`."""
    incomplete_turns: int = 0
    estimated_turns: int = 0
    failed_turns: int = 0
    changed_files: int = 0
    """A file counts once for each turn that changed it."""
    week_share: int = 0
    """Hundredths of a point of a subscription's weekly window."""

    def plus(self, other: "Totals") -> "Totals":
        return Totals._make(map(add, self, other))

    def negated(self) -> "Totals":
        return Totals._make(map(neg, self))


NOTHING = Totals()


class _Columns:
    """Fields of `Totals` that are plain sums, each with the attribute that it sums."""

    def __init__(self, **attributes: str) -> None:
        self._names, self._read = tuple(attributes), attrgetter(*attributes.values())

    def sums(self, rows: Iterable[object]) -> dict[str, int]:
        return dict(zip(self._names, map(sum, zip(*map(self._read, rows), strict=True)), strict=True))


_TOKENS = {f"{kind}_tokens": f"tokens.{kind}" for kind in Tokens.__struct_fields__}
_SAME_NAME = ("total_ms", "model_ms", "tool_ms", "other_ms", "model_calls", "tool_calls", "blocked", "unchecked")
_OF_A_TURN = _Columns(**{name: name for name in _SAME_NAME}, **_TOKENS)
_OF_A_USE = _Columns(model_calls="calls", **_TOKENS)
_MARKS = _Columns(imported_turns="imported", incomplete_turns="incomplete", estimated_turns="estimated")
_likeness = attrgetter("project", "host", "harness", "failure", "reason")


class Count(NamedTuple):
    """How often a policy gave a command."""

    policy: str
    command: str
    observed: bool
    """It was not enforced."""
    times: int


class Longest(NamedTuple):
    """A tool's longest call."""

    tool: str
    ms: int
    at: int
    session: str
    turn: int

    def rank(self) -> tuple[int, int, str, int]:
        """Returns a sort key: lowest for the longest call, and of equal ones for the earliest."""
        return -self.ms, self.at, self.session, self.turn


def total_of(parts: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*parts, strict=True)))


def known_cost(turn: TurnRecord) -> int:
    """Returns a turn's cost in nano-dollars, leaving out any model that has no price."""
    if turn.cost_usd is not None:
        return to_nano(turn.cost_usd)
    return sum(to_nano(use.cost_usd) for use in turn.models if use.cost_usd is not None)


def found_cost(turn: TurnRecord) -> int:
    """Returns the nano-dollars of a turn that only the harness's log told of, and that no cap's tally has counted."""
    return known_cost(turn) if turn.from_log else to_nano(turn.mended_usd) if turn.mended_usd else 0


def week_share(turn: TurnRecord) -> int:
    """Returns the hundredths of a point that a turn took of the weekly window."""
    return round((turn.week_percent or 0) * 100)


def is_unmetered(turn: TurnRecord) -> bool:
    return turn.imported and turn.cost_usd is None and not turn.tokens.total


def cause_of(turn: TurnRecord) -> str:
    """Returns why a turn failed, or an empty text if it did not."""
    return turn.failure or (UNKNOWN_CAUSE if turn.reason == "error" else "")


def totals_of(turns: Sequence[TurnRecord]) -> Totals:
    """Sums one group of turns from `alike`."""
    return Totals(
        turns=len(turns),
        known_cost=sum(map(known_cost, turns)),
        unpriced_turns=sum([turn.cost_usd is None for turn in turns]),
        gap_turns=sum([turn.gap or turn.unchecked > 0 for turn in turns]),
        failed_turns=len(turns) if cause_of(turns[0]) else 0,
        changed_files=sum([turn.changed_files or 0 for turn in turns]),
        week_share=sum(map(week_share, turns)),
        **_OF_A_TURN.sums(turns),
        **_marks(turns),
    )


def by_model(turns: Sequence[TurnRecord]) -> Iterator[tuple[str, Totals]]:
    """Splits the turns' calls, tokens and cost by model. A turn counts once under each of its models."""
    found: defaultdict[str, list[tuple[int, ModelUse]]] = defaultdict(list)
    for place, turn in enumerate(turns):
        for use in turn.models or _assumed_use(turn):
            found[use.model].append((place, use))
    for model, placed in found.items():
        places, uses = zip(*placed, strict=True)
        callers = [turns[place] for place in set(places)]  # a turn may have one model from two providers
        share = Totals(
            turns=len(callers),
            known_cost=sum([to_nano(use.cost_usd) for use in uses if use.cost_usd]),
            unpriced_turns=len({place for place, use in placed if use.cost_usd is None}),
            **_OF_A_USE.sums(uses),
            **_marks(callers),
        )
        yield model, share


def _assumed_use(turn: TurnRecord) -> tuple[ModelUse, ...]:
    """Returns the model use to assume for a record that does not list its models."""
    spent = turn.tokens.total or turn.cost_usd != 0
    return (ModelUse(turn.model, "", turn.model_calls, turn.tokens, turn.cost_usd),) if spent else ()


def _marks(turns: Sequence[TurnRecord]) -> dict[str, int]:
    """Counts the turns that are imported, incomplete, estimated or unmetered."""
    marks = _MARKS.sums(turns)
    return marks | {"unmetered_turns": marks["imported_turns"] and sum(map(is_unmetered, turns))}


def alike(turns: Iterable[TurnRecord], period_of: Callable[[int], P]) -> Iterator[tuple[P, list[TurnRecord]]]:
    """Groups turns by period, project, host, harness and ending, since summing by groups is quick."""
    lots: defaultdict[tuple[P, object], list[TurnRecord]] = defaultdict(list)
    for turn in turns:
        lots[period_of(turn.at), _likeness(turn)].append(turn)
    return ((period, lot) for (period, _), lot in lots.items())


def groups_of(lot: Sequence[TurnRecord], totals: Totals) -> Iterator[tuple[Group, str, Totals]]:
    """Yields each row of a report, but the day's, that a group from `alike` counts in, with what it adds."""
    yield "project", lot[0].project, totals
    yield "host", lot[0].host, totals
    yield "harness", lot[0].harness, totals
    for model, share in by_model(lot):
        yield "model", model, share
    if cause := cause_of(lot[0]):
        yield "failure", cause, totals


def denials_of(turn: TurnRecord) -> Iterator[Count]:
    """Yields a turn's denials. They come from its record: imported ones and a bridge's own are not decisions."""
    yield from (Count(policy, "deny", False, calls) for policy, calls in turn.denials.items())
    yield from (Count(policy, "deny", True, calls) for policy, calls in turn.would_deny.items())


def calls_of(turn: TurnRecord) -> Iterator[Longest]:
    return (Longest(call.tool, call.ms, turn.at, turn.session, turn.turn) for call in turn.slowest_calls)


def longest_of(turns: Iterable[TurnRecord]) -> list[Longest]:
    """Returns each tool's longest call."""
    longest: dict[str, Longest] = {}
    for turn in turns:
        for call in turn.slowest_calls:
            held = longest.get(call.tool)
            if held is None or call.ms > held.ms or (call.ms == held.ms and turn.at <= held.at):
                keep_longest(longest, [Longest(call.tool, call.ms, turn.at, turn.session, turn.turn)])
    return [*longest.values()]


def keep_longest(longest: dict[str, Longest], calls: Iterable[Longest]) -> None:
    """Updates `longest`, which is by tool, with any longer calls."""
    for call in calls:
        held = longest.get(call.tool)
        if held is None or (call.ms >= held.ms and call.rank() < held.rank()):
            longest[call.tool] = call
