"""What one turn adds to a report. The stored sums and a walk over the records both count by these rules."""

from collections.abc import Iterable, Iterator
from operator import add, neg
from typing import Literal, NamedTuple

from policies.record import ModelUse, TurnRecord
from policies.units import to_nano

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

    def plus(self, other: "Totals") -> "Totals":
        return Totals._make(map(add, self, other))

    def negated(self) -> "Totals":
        return Totals._make(map(neg, self))


NOTHING = Totals()
OF_TURNS = tuple(name for name in Totals._fields if name.endswith("turns"))
"""The figures that count turns."""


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
        """Lowest for the longest call, and of equal ones for the earliest."""
        return -self.ms, self.at, self.session, self.turn


def total_of(parts: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*parts, strict=True)))


def known_cost(turn: TurnRecord) -> int:
    """In nano-dollars. If one of its models has no price, what the others cost."""
    if turn.cost_usd is not None:
        return to_nano(turn.cost_usd)
    return sum(to_nano(use.cost_usd) for use in turn.models if use.cost_usd is not None)


def is_unmetered(turn: TurnRecord) -> bool:
    return turn.imported and turn.cost_usd is None and not turn.tokens.total


def cause_of(turn: TurnRecord) -> str:
    """Why it failed. Empty if it did not."""
    return turn.failure or (UNKNOWN_CAUSE if turn.reason == "error" else "")


def totals_of(turn: TurnRecord) -> Totals:
    return Totals(
        turns=1,
        total_ms=turn.total_ms,
        model_ms=turn.model_ms,
        tool_ms=turn.tool_ms,
        other_ms=turn.other_ms,
        model_calls=turn.model_calls,
        tool_calls=turn.tool_calls,
        blocked=turn.blocked,
        input_tokens=turn.tokens.input,
        output_tokens=turn.tokens.output,
        cache_read_tokens=turn.tokens.cache_read,
        cache_write_tokens=turn.tokens.cache_write,
        total_tokens=turn.tokens.total,
        known_cost=known_cost(turn),
        unpriced_turns=int(turn.cost_usd is None),
        imported_turns=int(turn.imported),
        gap_turns=int(turn.gap or turn.unchecked > 0),
        unchecked=turn.unchecked,
        unmetered_turns=int(is_unmetered(turn)),
        incomplete_turns=int(turn.incomplete),
        estimated_turns=int(turn.estimated),
        failed_turns=int(bool(cause_of(turn))),
    )


def by_model(turn: TurnRecord) -> dict[str, Totals]:
    """Its calls, tokens and cost, split between its models. The turn itself counts once under each."""
    uses = turn.models
    if not uses and (turn.tokens.total or turn.cost_usd != 0):
        uses = (ModelUse(turn.model, "", turn.model_calls, turn.tokens, turn.cost_usd),)
    shares: dict[str, Totals] = {}
    for use in uses:
        share = _share(turn, use)
        if earlier := shares.get(use.model):  # the same model from another provider
            share = share.plus(earlier)
            share = share._replace(**{name: min(1, getattr(share, name)) for name in OF_TURNS})
        shares[use.model] = share
    return shares


def _share(turn: TurnRecord, use: ModelUse) -> Totals:
    return Totals(
        turns=1,
        model_calls=use.calls,
        input_tokens=use.tokens.input,
        output_tokens=use.tokens.output,
        cache_read_tokens=use.tokens.cache_read,
        cache_write_tokens=use.tokens.cache_write,
        total_tokens=use.tokens.total,
        known_cost=to_nano(use.cost_usd) if use.cost_usd else 0,
        unpriced_turns=int(use.cost_usd is None),
        imported_turns=int(turn.imported),
        unmetered_turns=int(is_unmetered(turn)),
        incomplete_turns=int(turn.incomplete),
        estimated_turns=int(turn.estimated),
    )


def groups_of(turn: TurnRecord, totals: Totals) -> Iterator[tuple[Group, str, Totals]]:
    """Each row of a report that the turn counts in, other than its day's, with what it adds there."""
    yield "project", turn.project, totals
    yield "host", turn.host, totals
    yield "harness", turn.harness, totals
    for model, share in by_model(turn).items():
        yield "model", model, share
    if cause := cause_of(turn):
        yield "failure", cause, totals


def denials_of(turn: TurnRecord) -> Iterator[Count]:
    """Denials are counted from records, since imported ones and the bridge's own are not among the decisions."""
    yield from (Count(policy, "deny", False, calls) for policy, calls in turn.denials.items())
    yield from (Count(policy, "deny", True, calls) for policy, calls in turn.would_deny.items())


def calls_of(turn: TurnRecord) -> Iterator[Longest]:
    return (Longest(call.tool, call.ms, turn.at, turn.session, turn.turn) for call in turn.slowest_calls)


def keep_longest(longest: dict[str, Longest], calls: Iterable[Longest]) -> None:
    """`longest` is by tool."""
    for call in calls:
        held = longest.get(call.tool)
        if held is None or (call.ms >= held.ms and call.rank() < held.rank()):
            longest[call.tool] = call
