"""Prints what a replay found: turn by turn, in total, and the limits that would have fitted."""

import shutil
import textwrap
from collections.abc import Iterator
from datetime import datetime, tzinfo
from itertools import groupby
from typing import Any

from policies import budget
from policies.units import counted, dollars, to_usd
from sidecar.days import iso
from sidecar.replay import usage
from sidecar.settings import Settings
from sidecar.store.database import Db
from sidecar.store.ledger import DECISION_COLUMNS, decision_from
from sidecar.terminal import plain


def command_fields(db: Db) -> Iterator[dict[str, Any]]:
    for row in db.execute(f"SELECT {DECISION_COLUMNS} FROM decisions ORDER BY id"):
        d = decision_from(row)
        where = {"at": iso(d.at), "session": d.session, "turn": d.turn, "project": d.project}
        what = {"policy": d.policy, "command": d.command, "text": d.text, "figures": d.figures}
        yield where | {"call_id": d.call_id, "tool": d.tool} | what


def lines(db: Db, settings: Settings, sessions: int) -> Iterator[str]:
    yield from _turns(db, settings.zone())
    yield from _totals(db, sessions)
    yield ""
    yield from _limits(db, settings.table(budget.POLICY))


def _turns(db: Db, zone: tzinfo) -> Iterator[str]:
    # With `min`, SQLite takes the bare columns from the row that has the minimum: the first command of its kind.
    rows = db.execute(
        "SELECT session, turn, project, policy, command, tool, text, count(*), min(id) AS first,"
        " min(min(id)) OVER (PARTITION BY session, turn) AS opening, at"
        " FROM decisions GROUP BY session, turn, policy, command ORDER BY opening, first"
    )
    for (session, turn, project), grouped in groupby(rows, lambda row: row[:3]):
        group = list(grouped)
        record = "SELECT started, tool_calls + blocked, cost FROM turns WHERE session = ? AND turn = ?"
        started, calls, cost = db.execute(record, (session, turn)).fetchone() or (group[0][-1], 0, None)
        price = "cost unknown" if cost is None else f"about {dollars(to_usd(cost))}"
        yield f"{datetime.fromtimestamp(started / 1000, zone):%Y-%m-%d %H:%M}  {plain(project)}"
        yield f"{plain(session)}, turn {turn}: {counted(calls, 'call')}, {price}"
        for _, _, _, policy, command, tool, text, times, *_ in group:
            often = f" {times:,} times" if times > 1 else ""
            where = f"{often and ', first'} at {plain(tool)}" if tool else ""
            yield f"  {plain(policy)}: {command}{often}{where}"
            yield from _wrap(plain(" ".join(text.split())), "    ")
        yield ""


def _totals(db: Db, sessions: int) -> Iterator[str]:
    turns, calls, tokens, cost, priced = db.execute(
        "SELECT count(*), total(tool_calls + blocked), total(tokens), coalesce(sum(cost), 0), count(cost) FROM turns"
    ).fetchone()
    yield (
        f"Replayed {counted(turns, 'turn')} of {counted(sessions, 'session')}, with {counted(int(calls), 'tool call')}."
    )
    estimate = dollars(to_usd(cost) if priced or not turns else None)
    unpriced = f", leaving out {counted(turns - priced, 'turn')} with no known price" if 0 < priced < turns else ""
    yield from _wrap(f"Tokens: {int(tokens):,}. Estimated cost: {estimate}{unpriced}.")
    yield ""
    rows = db.execute(
        "SELECT policy, command, sum(times), count(*) FROM"
        " (SELECT policy, command, count(*) AS times FROM decisions GROUP BY policy, command, session, turn)"
        " GROUP BY policy, command ORDER BY 4 DESC, 1, 2"
    ).fetchall()
    if not rows:
        yield "No policy would have stepped in."
        return
    width = max(len("Policy"), *(len(plain(row[0])) for row in rows))
    yield f"{'Policy':{width}}  Command      Times    Turns  Of all turns"
    for policy, command, times, touched in rows:
        yield f"{plain(policy):{width}}  {command:8} {times:9,} {touched:8,} {touched / max(turns, touched):13.1%}"
    yield ""
    yield from _wrap("The agent never heard these commands, so a turn's first one says more than their number.")


def _limits(db: Db, now: budget.Settings) -> Iterator[str]:
    suggested = usage.suggest(db)
    if suggested is None:
        yield "No turn changed a file, so there are no budget limits to suggest."
        return
    present = usage.Limits(now.max_files, now.max_mutations, now.max_bytes)
    yield from _wrap(
        f"Of {counted(usage.fitting(db), 'turn')} that changed files, {usage.fitting(db, present):,} would have fitted "
        f"the present budget. At least {usage.PERCENT}% would have fitted this one:"
    )
    yield ""
    yield "[budget]"
    for key, limit, old in zip(usage.Limits._fields, suggested, present, strict=True):
        yield f"{f'{key} = {limit}':22}  # now {old}"


def _wrap(text: str, indent: str = "") -> list[str]:
    width = min(max(shutil.get_terminal_size().columns, 40), 120)
    return textwrap.wrap(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
