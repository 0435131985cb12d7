"""The text of the model's `turn_cost` tool."""

from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from policies import meter
from policies.events import Context
from policies.facts import Facts
from policies.record import TurnRecord
from policies.units import counted, dollars, duration, to_usd
from sidecar.daemon.queries.turns import newest_turns
from sidecar.daemon.service import Service
from sidecar.days import start_of
from sidecar.engine.sessions import Session
from sidecar.errors import SidecarError
from sidecar.protocol import wire
from sidecar.store.database import Db
from sidecar.store.states import ENGINE, read_row, state_key

LIMITS = {"turns": 10, "days": 365}
DEFAULT_TURNS = 3
BUSIEST_DAYS = 3
RUNNING = "running"
USAGE = 'Call it with {"turns": 1 to 10}, {"days": 1 to 365} or both; 0 means not asked.'


class TurnCostArgs(Struct):
    session: wire.Name
    arguments: Any = {}
    """As the model wrote them: dsh checks nothing."""


class Day(NamedTuple):
    day: str
    turns: int
    total_ms: int
    denials: int
    tokens: int
    cost: int
    unpriced: int


async def turn_cost(service: Service, host: str, args: TurnCostArgs) -> dict[str, str]:
    turns, days = _asked(args.arguments)
    if not service.settings.table(meter.POLICY).enabled:
        raise SidecarError("there are no figures, because [meter] is off in dsh-sidecar's settings.")
    facts, zone = service.facts, service.engine.translator.days.zone

    def read(db: Db) -> list[str]:
        parts = [_describe_turns(_recent(db, host, args.session, turns, facts))] if turns else []
        return [*parts, _describe_days(_active_days(db, host, days, zone), days, zone)] if days else parts

    return {"text": "\n\n".join(await service.read(read))}


def _asked(arguments: Any) -> tuple[int, int]:
    if not isinstance(arguments, dict):
        raise SidecarError(f"the arguments must be an object. {USAGE}")
    for name, value in arguments.items():
        if name not in LIMITS:
            raise SidecarError(f"there is no argument {name[:40]!r}. {USAGE}")
        if value is not None and not (type(value) is int and 0 <= value <= LIMITS[name]):
            raise SidecarError(f"{name} must be a whole number up to {LIMITS[name]}, not {value!r:.40}. {USAGE}")
    turns, days = arguments.get("turns") or 0, arguments.get("days") or 0
    return (turns, days) if turns or days else (DEFAULT_TURNS, 0)


def _recent(db: Db, host: str, session: str, count: int, facts: Facts) -> list[TurnRecord]:
    """Newest first. The running turn has no record yet; its state was committed with the question for this call."""
    row = read_row(db, state_key("session", host, session))
    state, known = row.get(meter.POLICY.name, meter.State), row.get(ENGINE, Session)
    records = [record for _, record in newest_turns(db, host, session, count)]
    if not state.turn or state.reason:
        return records
    ctx = Context(session, state.turn, known.at, known.mono, "", known.parent, known.project, 0, 0, facts)
    running = meter.record(replace(state, latest=max(state.latest, known.mono)), ctx, RUNNING)
    return [running, *(record for record in records if record.turn != state.turn)][:count]


def _describe_turns(records: list[TurnRecord]) -> str:
    if not records:
        return "No turn of this session has been recorded."
    # A turn that has only just begun says little about where the time goes.
    advised = next((record for record in records if record.reason != RUNNING), records[0])
    advice = [f"Advice, from turn {advised.turn}: {advised.suggestion}"] if advised.suggestion else []
    return "\n".join([*map(_describe_turn, records), *advice])


def _describe_turn(r: TurnRecord) -> str:
    denials = ", ".join(f"{policy} {count}" for policy, count in r.denials.items())
    parts = (
        f"{duration(r.total_ms)} = model {duration(r.model_ms)} ({counted(r.model_calls, 'call')})"
        f" + tools {duration(r.tool_ms)} ({counted(r.tool_calls, 'call')}) + idle {duration(r.other_ms)}",
        "tokens unknown" if r.imported else counted(r.tokens.total, "token"),
        f"estimated cost {dollars(r.cost_usd)}",
        r.slowest and f"slowest tool: {r.slowest[0]}",
        (r.retries or r.errors) and f"retries: {r.retries}; errors: {r.errors}",
        f"denied calls: {r.blocked}" + (f" ({denials})" if denials else ""),
    )
    ending = f" ({r.reason})" if r.reason else ""
    return f"Turn {r.turn}{ending}: {'; '.join(str(part) for part in parts if part)}."


def _active_days(db: Db, host: str, count: int, zone: tzinfo) -> list[Day]:
    today, days = datetime.now(zone).date(), []
    for day in (today - timedelta(back) for back in range(count)):
        totals = db.execute(
            "SELECT count(*), sum(total_ms), sum(blocked), sum(tokens), ifnull(sum(cost), 0), sum(cost IS NULL)"
            " FROM turns WHERE host = ? AND at >= ? AND at < ?",
            (host, start_of(day, zone), start_of(day + timedelta(1), zone)),
        ).fetchone()
        if totals[0]:
            days.append(Day(day.isoformat(), *totals))
    return days


def _describe_days(days: list[Day], count: int, zone: tzinfo) -> str:
    period = f"{'Today' if count == 1 else f'The last {count} days'} ({zone}), all sessions, finished turns"
    if not days:
        return f"{period}: none."
    total = Day("", *map(sum, zip(*(day[1:] for day in days), strict=True)))
    busiest = sorted(days, key=lambda day: (day.turns, day.total_ms), reverse=True)[:BUSIEST_DAYS]
    lines = [f"{period}: {counted(len(days), 'active day')}; {_describe_day(total)}.", "Busiest days:"]
    return "\n".join(lines + [f"{day.day}: {_describe_day(day)}." for day in busiest])


def _describe_day(day: Day) -> str:
    cost = dollars(None if day.unpriced == day.turns else to_usd(day.cost))
    if 0 < day.unpriced < day.turns:
        cost += f", plus {counted(day.unpriced, 'turn')} of unknown cost"
    work = f"{counted(day.turns, 'turn')} in {duration(day.total_ms)}"
    return f"{work}; {counted(day.tokens, 'token')}; estimated cost {cost}; denied calls: {day.denials}"
