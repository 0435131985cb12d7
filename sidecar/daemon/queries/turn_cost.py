"""Writes the answer of the `turn_cost` tool, with which a model asks what its recent turns cost."""

from datetime import date, datetime, timedelta, tzinfo
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from policies import meter
from policies.events import Context
from policies.facts import Facts
from policies.record import TurnRecord
from policies.units import counted, dollars, duration, to_usd
from sidecar.daemon.runtime import Runtime
from sidecar.days import start_of
from sidecar.engine.sessions import SessionState
from sidecar.errors import SidecarError
from sidecar.protocol import wire
from sidecar.store import Store
from sidecar.store.keys import ENGINE, state_key
from sidecar.store.totals import is_unmetered, known_cost
from sidecar.store.turns import Sums

LIMITS = {"turns": 10, "days": 365}
DEFAULT_TURNS = 3
BUSIEST_DAYS = 3
RUNNING = "running"
USAGE = 'Call it with {"turns": 1 to 10}, {"days": 1 to 365} or both; 0 means not asked.'


class TurnCostArgs(Struct):
    session: wire.Name
    arguments: Any = {}
    """As the model wrote them: dsh checks nothing."""


async def turn_cost(runtime: Runtime, host: str, args: TurnCostArgs) -> dict[str, str]:
    turns, days = _asked(args.arguments)
    if not runtime.settings.table(meter.POLICY).enabled:
        raise SidecarError("there are no figures, because [meter] is off in dsh-sidecar's settings.")
    facts, zone = runtime.facts.current, runtime.engine.around.days.zone

    def read(store: Store) -> list[str]:
        parts = [_describe_turns(_recent(store, host, args.session, turns, facts))] if turns else []
        return [*parts, _describe_days(_active_days(store, host, days, zone), days, zone)] if days else parts

    return {"text": "\n\n".join(await runtime.store.read(read))}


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


def _recent(store: Store, host: str, session: str, count: int, facts: Facts) -> list[TurnRecord]:
    """Returns the session's latest turns, newest first. The running one has no record, so it is built from state."""
    row = store.state.row(state_key("session", host, session))
    state, known = row.get(meter.POLICY.name, meter.State), row.get(ENGINE, SessionState)
    records = [record for _, record in store.turns.newest(host, session, count)]
    if not state.turn or state.reason:
        return records
    ctx = Context(session, state.turn, known.at, known.mono, parent=known.parent, project=known.project, facts=facts)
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
        "tokens unknown" if is_unmetered(r) else counted(r.tokens.total, "token"),
        f"estimated cost {dollars(r.cost_usd)}",
        r.cost_usd is None and known_cost(r) and f"its priced models cost {dollars(to_usd(known_cost(r)))}",
        r.incomplete and "tokens and cost may be short, since part of the turn was not recorded",
        r.estimated and "some tokens or prices are estimated",
        r.failure and f"failed on {r.failure}",
        r.changed_files and f"{counted(r.changed_files, 'file')} changed",
        r.slowest and f"slowest tool: {r.slowest[0]}",
        (r.retries or r.errors) and f"retries: {r.retries}; errors: {r.errors}",
        f"denied calls: {r.blocked}" + (f" ({denials})" if denials else ""),
    )
    ending = f" ({r.reason})" if r.reason else ""
    return f"Turn {r.turn}{ending}: {'; '.join(str(part) for part in parts if part)}."


def _active_days(store: Store, host: str, count: int, zone: tzinfo) -> dict[date, Sums]:
    today = datetime.now(zone).date()
    days = (today - timedelta(back) for back in range(count))
    sums = {day: store.turns.sums(host, start_of(day, zone), start_of(day + timedelta(1), zone)) for day in days}
    return {day: total for day, total in sums.items() if total.turns}


def _describe_days(days: dict[date, Sums], count: int, zone: tzinfo) -> str:
    period = f"{'Today' if count == 1 else f'The last {count} days'} ({zone}), all sessions, finished turns"
    if not days:
        return f"{period}: none."
    total = Sums(*map(sum, zip(*days.values(), strict=True)))
    busiest = sorted(days, key=lambda day: (days[day].turns, days[day].total_ms), reverse=True)[:BUSIEST_DAYS]
    lines = [f"{period}: {counted(len(days), 'active day')}; {_describe_day(total)}.", "Busiest days:"]
    return "\n".join(lines + [f"{day}: {_describe_day(days[day])}." for day in busiest])


def _describe_day(day: Sums) -> str:
    cost = dollars(None if day.unpriced == day.turns and not day.cost else to_usd(day.cost))
    if day.unpriced and (day.cost or day.unpriced < day.turns):
        cost += f", plus {counted(day.unpriced, 'turn')} of unknown cost"
    if day.incomplete:
        cost += f" (may be short: {counted(day.incomplete, 'turn')} not wholly recorded)"
    if day.estimated:
        cost += f" (with estimated tokens or prices in {counted(day.estimated, 'turn')})"
    work = f"{counted(day.turns, 'turn')} in {duration(day.total_ms)}"
    return f"{work}; {counted(day.tokens, 'token')}; estimated cost {cost}; denied calls: {day.blocked}"
