"""Prints what a replay found: turn by turn, in total, and the limits that would have fitted."""

import shutil
import textwrap
from collections.abc import Iterator
from datetime import datetime, tzinfo
from itertools import groupby
from typing import Any

from policies import budget
from policies.record import TurnRecord
from policies.units import counted, dollars, to_usd
from sidecar.days import iso
from sidecar.replay import usage
from sidecar.replay.run import HOST
from sidecar.settings import Settings
from sidecar.store import Store
from sidecar.terminal import plain


def command_fields(store: Store) -> Iterator[dict[str, Any]]:
    for d in store.decisions.in_order():
        where = {"at": iso(d.at), "session": d.session, "turn": d.turn, "project": d.project, "harness": d.harness}
        what = {"policy": d.policy, "command": d.command, "text": d.text, "figures": d.figures}
        yield where | {"call_id": d.call_id, "tool": d.tool} | what


def lines(store: Store, settings: Settings, sessions: int, needs: usage.Needs) -> Iterator[str]:
    yield from _turns(store, settings.zone())
    yield from _totals(store, sessions)
    yield ""
    yield from _limits(needs, settings.table(budget.POLICY))


def _turns(store: Store, zone: tzinfo) -> Iterator[str]:
    for (session, turn), grouped in groupby(store.decisions.by_turn(), lambda run: (run.first.session, run.first.turn)):
        runs = list(grouped)
        opening = runs[0].first
        unrecorded = TurnRecord(at=opening.at, session=session, turn=turn, started_at=opening.at)
        record = next(iter(store.turns.numbered(HOST, session, turn)), unrecorded)
        price = "cost unknown" if record.cost_usd is None else f"about {dollars(record.cost_usd)}"
        price += ", in part estimated" * record.estimated
        began = datetime.fromtimestamp(record.started_at / 1000, zone)
        yield f"{began:%Y-%m-%d %H:%M}  {plain(opening.project)}  ({opening.harness})"
        yield f"{plain(session)}, turn {turn}: {counted(record.tool_calls + record.blocked, 'call')}, {price}"
        for first, times in runs:
            often = f" {times:,} times" if times > 1 else ""
            where = f"{often and ', first'} at {plain(first.tool)}" if first.tool else ""
            yield f"  {plain(first.policy)}: {first.command}{often}{where}"
            yield from _wrap(plain(" ".join(first.text.split())), "    ")
        yield ""


def _totals(store: Store, sessions: int) -> Iterator[str]:
    sums = store.turns.sums(HOST)
    turns, calls, priced = sums.turns, sums.tool_calls + sums.blocked, sums.turns - sums.unpriced
    yield (f"Replayed {counted(turns, 'turn')} of {counted(sessions, 'session')}, with {counted(calls, 'tool call')}.")
    estimate = dollars(to_usd(sums.cost) if priced or not turns else None)
    unpriced = f", leaving out {counted(turns - priced, 'turn')} with no known price" if 0 < priced < turns else ""
    yield from _wrap(f"Tokens: {sums.tokens:,}. Estimated cost: {estimate}{unpriced}.")
    if sums.estimated:
        yield f"Some tokens or prices are estimated in {counted(sums.estimated, 'turn')}."
    yield ""
    rows = store.decisions.by_command()
    if not rows:
        yield "No policy would have stepped in."
        return
    width = max(len("Policy"), *(len(plain(row[0])) for row in rows))
    yield f"{'Policy':{width}}  Command      Times    Turns  Of all turns"
    for policy, command, times, touched in rows:
        yield f"{plain(policy):{width}}  {command:8} {times:9,} {touched:8,} {touched / max(turns, touched):13.1%}"
    yield ""
    yield from _wrap("The agent never heard these commands, so a turn's first one says more than their number.")


def _limits(needs: usage.Needs, now: budget.Settings) -> Iterator[str]:
    finished, present = needs.finished, usage.Limits(now.max_files, now.max_mutations, now.max_bytes)
    if needs.cut_short:
        yield from _wrap(
            f"Left out: {counted(needs.cut_short.total(), 'turn')} that had a call denied or ended early. A log does "
            'not show what such work needed. To measure it, run it once with action = "warn" under [budget].'
        )
        yield ""
    if not finished:
        yield f"No {'other ' if needs.cut_short else ''}turn changed a file, so there are no budget limits to suggest."
        return
    suggested = usage.suggest(finished, present)
    fitted = (
        f"Of {counted(finished.total(), 'turn')} that changed files, {usage.fitting(finished, present):,} would have "
        "fitted the present budget."
    )
    if suggested == present:
        yield from _wrap(f"{fitted} At least {usage.PERCENT}% had room to spare, so there is no change to suggest.")
        return
    yield from _wrap(f"{fitted} At least {usage.PERCENT}% would have fitted this one with room to spare:")
    yield ""
    yield "[budget]"
    for key, limit, old in zip(usage.Limits._fields, suggested, present, strict=True):
        yield f"{f'{key} = {limit}':22}  # now {old}"


def _wrap(text: str, indent: str = "") -> list[str]:
    width = min(max(shutil.get_terminal_size().columns, 40), 120)
    return textwrap.wrap(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
