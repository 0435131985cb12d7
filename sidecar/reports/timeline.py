"""Reads all that the ledger holds of one prompt: its sums, its turns and the decisions about them."""

from msgspec import Struct

from policies.record import TurnRecord
from sidecar.protocol.recap import Decided, Need, PromptDone
from sidecar.reports.needs import decided, needs_of
from sidecar.reports.prompts import read_prompts, read_turns
from sidecar.store import Store
from sidecar.store.history import FIRST, Selection
from sidecar.store.night import read_night

LISTED = 200
"""Turns, and decisions. The latest are kept."""


class Timeline(Struct):
    line: PromptDone
    needs: list[Need]
    turns: list[TurnRecord]
    """A running one's reason is a key of `prompts.RUNNING`."""
    decisions: list[Decided]
    omitted: int
    spans: list[tuple[int, int]]
    """The start and end of this prompt, and of its session's prompts just before and after it."""


def read_timeline(store: Store, now: int, host: str, session: str, number: int) -> Timeline | None:
    tree = Selection(sessions=store.turns.with_subagents(session, host), host=host)
    prompts = [each for each in read_prompts(store, tree, now) if each.last.root == session]
    place = next((n for n, each in enumerate(prompts) if each.last.prompt == number), None)
    if place is None:
        return None
    prompt = prompts[place]
    turns = [turn for turn in read_turns(store, tree, now) if (turn.root, turn.prompt) == (session, number)]
    turns.sort(key=lambda turn: turn.started_at)
    own, decisions, after = {(turn.session, turn.turn) for turn in turns}, [], FIRST
    its = Selection(prompt.started_at, sessions=tuple({turn.session for turn in turns}), host=host)
    while page := store.history.page_of_decisions(its, after):
        decisions += [decided(each) for _, each in page if (each.session, each.turn) in own]
        after = page[-1][0]
    return Timeline(
        line=prompt.line(),
        needs=list(needs_of(prompt, store, night_runs=read_night(store.state).runs_at(now))),
        turns=turns[-LISTED:],
        decisions=decisions[-LISTED:],
        omitted=len(turns[:-LISTED]) + len(decisions[:-LISTED]),
        spans=[(each.started_at, each.at) for each in prompts[max(0, place - 1) : place + 2]],
    )
