"""Answers the queries about recorded turns: the GUI's card and ledger, and the reports of a team's hosts."""

from datetime import date, datetime, timedelta, tzinfo
from itertools import groupby
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from policies import meter
from policies.record import TurnRecord
from policies.units import to_usd
from sidecar.daemon.queries.control import is_operator
from sidecar.daemon.queries.group_decisions import group_decisions
from sidecar.daemon.queries.status_line import WAITS
from sidecar.daemon.queries.turn_cost import RUNNING
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.timers import running_sessions
from sidecar.days import local, now_ms, start_of
from sidecar.errors import SidecarError
from sidecar.protocol import wire
from sidecar.reports.report_source import ReportSource, signature
from sidecar.store import Store
from sidecar.store.turns import NEWEST, needs_look, turn_fields
from sidecar.store.views import Selection, Totals

MAX_PAGE = 100

Position = tuple[wire.Number, wire.Number]
"""A row's sort key: its turn and start within a session alone, otherwise its end and id."""


class CardArgs(Struct):
    session: wire.Name
    turn: wire.Count


class LedgerArgs(Struct):
    session: wire.Name | None = None
    root: wire.Name | None = None
    """A session with its subagents."""
    needs_look: bool = False
    until: date | None = None
    """The latest day to list."""
    totals: bool = False
    running: bool = False
    """Also lists the turns that have not ended, apart from the days."""
    before: Position | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 50


async def card(runtime: Runtime, host: str, args: CardArgs) -> dict[str, Any]:
    def read(store: Store) -> dict[str, Any]:
        record = next(iter(store.turns.numbered(host, args.session, args.turn)), None)
        decisions = group_decisions(store.views.decisions_of_turn(host, args.session, args.turn), runtime.settings)
        if record is None:
            return decisions | {"record": None, "prompt": None}
        return decisions | {"record": turn_fields(record), "prompt": prompt_ended_by(store, record)}

    def prompt_ended_by(store: Store, record: TurnRecord) -> dict[str, Any] | None:
        """A prompt is summed up once, under the last turn that its root session gave to it."""
        if record.parent or not record.prompt or not store.views.ends_prompt(host, record):
            return None
        return {
            "totals": _totals(store.views.totals_of_prompt(host, record)),
            "subagents": group_decisions(store.views.decisions_of_subagents(host, record), runtime.settings),
            "latestGrant": store.views.latest_grant(host, record),
            "refusals": group_decisions(store.views.open_refusals(host, record), runtime.settings),
        }

    return await runtime.store.read(read)


async def ledger(runtime: Runtime, host: str, args: LedgerArgs) -> dict[str, Any]:
    zone = runtime.engine.around.days.zone
    chosen = Selection(host, args.root, args.session, args.needs_look)
    start = args.before or ((_end_of(args.until, zone), 0) if args.until else NEWEST)

    def read(store: Store) -> dict[str, Any]:
        if args.session and not (args.needs_look or args.until):
            rows = store.turns.newest(host, args.session, args.limit + 1, start)
        else:
            rows = store.views.page(chosen, args.limit + 1, start)
        ends = [(datetime.fromtimestamp(record.at / 1000, zone), record) for _, record in rows[: args.limit]]
        days = [
            heading(store, day) | {"turns": [turn_fields(record) | {"time": f"{end:%H:%M}"} for end, record in run]}
            for day, run in groupby(ends, lambda pair: pair[0].date())
        ]
        before = rows[args.limit - 1][0] if len(rows) > args.limit else None
        return {"days": days, "before": before, "timezone": str(zone)}

    def heading(store: Store, day: date) -> dict[str, Any]:
        """A day's totals are of all its turns, also those that `needs_look` or the page's end leaves out."""
        if not args.totals:
            return {"day": day.isoformat()}
        totals = store.views.totals_between(chosen._replace(needs_look=False), start_of(day, zone), _end_of(day, zone))
        return {"day": day.isoformat(), "totals": _totals(totals)}

    page = await runtime.store.read(read)
    return page | {"running": await _running_turns(runtime, chosen, zone)} if args.running else page


async def _running_turns(runtime: Runtime, chosen: Selection, zone: tzinfo) -> list[dict[str, Any]]:
    """Returns the chosen turns that still run, with their figures so far. Their `reason` is what they are doing."""
    records = []
    async with runtime.lock:
        for session in await running_sessions(runtime):
            state, metered = session.state, session.row("session").get(meter.POLICY.name, meter.State)
            named = chosen.root in (None, state.root or session.id) and chosen.session in (None, session.id)
            if session.host == chosen.host and named and metered.turn == state.turn and not metered.reason:
                so_far = replace(metered, latest=max(metered.latest, state.mono))
                record = meter.record(so_far, session.context(), state.activity if state.activity in WAITS else RUNNING)
                if not chosen.needs_look or record.reason != RUNNING or needs_look(record):
                    records.append(record)
    records.sort(key=lambda record: (record.reason == RUNNING, -record.started_at))
    return [turn_fields(each) | {"time": f"{local(each.started_at, zone):%H:%M}"} for each in records[:MAX_PAGE]]


def _end_of(day: date, zone: tzinfo) -> int:
    if day == date.max:
        raise SidecarError(f"until must be before {day}")
    return start_of(day + timedelta(1), zone)


def _totals(totals: Totals) -> dict[str, Any]:
    counts = ("turns", "subagents", "tokens", "blocked", "stopped", "failed", "unpriced", "incomplete", "estimated")
    return {name: getattr(totals, name) for name in counts} | {
        "needsLook": totals.needs_look,
        "costUsd": to_usd(totals.cost),
        "subagentCostUsd": to_usd(totals.subagent_cost),
        "weekPercent": totals.week_share / 100,
    }


class ReportArgs(Struct):
    question: str
    arguments: list[Any] = []


async def read_for_report(runtime: Runtime, host: str, args: ReportArgs) -> Any:
    """Calls a method of the report source for `turns`, `report` or `decisions` on a host that has joined a team."""
    method, kinds, _ = signature(args.question)
    arguments = msgspec.convert(args.arguments, kinds)
    settings, reader = runtime.settings, None if is_operator(runtime, host) else host
    return await runtime.store.read(
        lambda store: method(ReportSource(store, settings, now_ms(), reader, over_bus=True), *arguments)
    )
