"""Prints turns as a table. Its columns are fixed, so that any number of rows can be printed as they are read."""

import shutil
from collections.abc import Iterable, Iterator
from datetime import tzinfo

from rich.cells import cell_len

from policies.events import PERSON
from policies.record import TurnRecord
from policies.units import counted, dollars, to_usd
from policies.windows import percent
from sidecar.days import local
from sidecar.reports.words import BELOW, cause, compact, say, short, span, whereabouts
from sidecar.store.totals import cause_of, is_unmetered, known_cost
from sidecar.terminal import plain

ROW = "{:<5}  {:>4}  {:>6}  {:>6}  {:>6}  {:>5}  {:>6}  {:>6} {:>10}{:<2}"
HEADER = (
    ROW.format("Ended", "Turn", "Total", "Model", "Tools", "Calls", "Denied", "Tokens", "Est. cost", "") + "Session"
)
INDENT = 7
ENDINGS = {"max-tokens": "cut off at the output limit"}


def print_turns(records: Iterable[TurnRecord], zone: tzinfo, own_host: str = "") -> None:
    """Prints turns that come oldest first. What is unusual about one goes on a line under its row."""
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
            "-" if is_unmetered(turn) else compact(turn.tokens.total),
            ("~" if turn.estimated and turn.cost_usd is not None else "") + dollars(turn.cost_usd),
            "+" if turn.incomplete and turn.cost_usd is not None else "",
        )
        session, remarks = plain(short(turn.session)), list(_remarks(turn, own_host))
        if len(row) + cell_len(session) > width:
            session, remarks = BELOW, [f"session {session}", *remarks]
        print(row + session)
        if remarks:
            say("; ".join(remarks), INDENT)


def _remarks(turn: TurnRecord, own_host: str) -> Iterator[str]:
    if where := whereabouts(turn.project, turn.host, turn.harness, own_host):
        yield where
    if turn.parent:
        yield f"subagent of {short(turn.parent)}"
    yield from _ending(turn)
    if turn.changed_files:
        yield f"changed {counted(turn.changed_files, 'file')}"
    if turn.week_percent:
        yield f"about {percent(turn.week_percent)} of the week"
    if turn.resumes:
        yield f"resumed {counted(turn.resumes, 'time')}"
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
    if turn.incomplete:
        yield "tokens and cost may be short"
    if turn.estimated:
        yield "in part estimated"
    if turn.paused:
        yield "guarding was paused"
    if turn.observed:
        yield "only observed"
    if turn.imported:
        yield "imported"
    if turn.from_log:
        yield "read from the harness's log"
    if turn.mended_usd is not None:
        yield "mended from the harness's log"
    if turn.cost_usd is None and not is_unmetered(turn):
        known = known_cost(turn)
        yield "a model's price is unknown" + (f", and the others cost {dollars(to_usd(known))}" if known else "")


def _ending(turn: TurnRecord) -> Iterator[str]:
    if code := cause_of(turn):
        yield f"failed: {cause(code)}"
    if turn.stopped_by:
        yield f"stopped by {'a person' if turn.stopped_by == PERSON else turn.stopped_by}"
    if not (code or turn.stopped_by or turn.reason in ("", "completed")):
        yield ENDINGS.get(turn.reason, f"ended: {turn.reason}")


def _by_policy(calls: dict[str, int]) -> str:
    return ", ".join(f"{policy} ({number})" for policy, number in calls.items())
