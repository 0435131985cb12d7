"""Turns as a table. Its columns are fixed, so that any number of rows can be printed as they are read."""

import shutil
from collections.abc import Iterable, Iterator
from datetime import tzinfo

from rich.cells import cell_len

from policies.record import TurnRecord
from policies.units import counted, dollars
from sidecar.reports.words import BELOW, compact, local, say, short, span
from sidecar.terminal import plain

ROW = "{:<5}  {:>4}  {:>6}  {:>6}  {:>6}  {:>5}  {:>6}  {:>6}  {:>9}  "
HEADER = ROW.format("Ended", "Turn", "Total", "Model", "Tools", "Calls", "Denied", "Tokens", "Est. cost") + "Session"
INDENT = 7
ENDINGS = {"max-tokens": "cut off at the output limit"}


def print_turns(records: Iterable[TurnRecord], zone: tzinfo) -> None:
    """Takes them oldest first. What is unusual about a turn goes on a line under its row."""
    day, width = None, shutil.get_terminal_size().columns
    for turn in records:
        end = local(turn.at, zone)
        if end.date() != day:
            gap = "\n" if day else ""
            print(f"{gap}{end:%A %Y-%m-%d} ({zone})\n{HEADER}")
            day = end.date()
        row = ROW.format(
            f"{end:%H:%M}",
            turn.turn,
            span(turn.total_ms),
            span(turn.model_ms),
            span(turn.tool_ms),
            turn.tool_calls,
            turn.blocked,
            "-" if turn.imported else compact(turn.tokens.total),
            dollars(turn.cost_usd),
        )
        session, remarks = plain(short(turn.session)), list(_remarks(turn))
        if len(row) + cell_len(session) > width:
            session, remarks = BELOW, [f"session {session}", *remarks]
        print(row + session)
        if remarks:
            say("; ".join(remarks), INDENT)


def _remarks(turn: TurnRecord) -> Iterator[str]:
    if turn.parent:
        yield f"subagent of {short(turn.parent)}"
    if turn.reason not in ("", "completed"):
        yield ENDINGS.get(turn.reason, f"ended: {turn.reason}")
    if turn.denials:
        yield f"denied by {_by_policy(turn.denials)}"
    if turn.would_deny:
        yield f"would have been denied by {_by_policy(turn.would_deny)}"
    if turn.errors:
        yield counted(turn.errors, "error")
    if turn.retries:
        yield f"{counted(turn.retries, 'model call')} retried"
    if turn.unchecked:
        yield f"{counted(turn.unchecked, 'call')} ran unchecked"
    if turn.gap:
        yield (
            f"gap: {counted(turn.lost_events, 'event')} lost" if turn.lost_events else "gap: the daemon did not answer"
        )
    if turn.imported:
        yield "imported"
    elif turn.cost_usd is None:
        yield "a model's price is unknown"


def _by_policy(calls: dict[str, int]) -> str:
    return ", ".join(f"{policy} ({number})" for policy, number in calls.items())
