"""Answers the query `night`, which shows, starts, changes or ends the night."""

from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from policies.facts import DAY_MS, HOUR_MS, Night
from policies.units import to_nano
from sidecar.daemon import nights
from sidecar.daemon.queries.control import is_operator
from sidecar.daemon.runtime import Runtime
from sidecar.days import now_ms, parse_end
from sidecar.errors import SidecarError
from sidecar.protocol import wire
from sidecar.protocol.recap import NightAnswer

USUAL_MS = 8 * HOUR_MS
LONGEST_MS = 7 * DAY_MS


class NightArgs(Struct):
    start: bool = False
    """Starts a night, or changes the running one by the values that are given."""
    end: bool = False
    usd: Annotated[float, Meta(ge=0.000001, le=1e6)] | None = None
    week_percent: Annotated[float, Meta(gt=0, le=100)] | None = None
    until: wire.Name | None = None
    for_ms: Annotated[int, Meta(ge=1)] | None = None
    by_person: bool = False
    """The asker has made sure of that. Without it, a request that would loosen is answered and not carried out."""


async def night(runtime: Runtime, host: str, args: NightArgs) -> NightAnswer:
    if (args.start or args.end) and not is_operator(runtime, host):
        raise SidecarError("a night holds for all of a team's hosts, so start and end it on the daemon's machine")
    answer = NightAnswer(None, str(runtime.settings.zone()))
    async with runtime.night_lock:
        await nights.end_if_due(runtime)
        now, old = now_ms(), runtime.facts.current.night
        runs = old.runs_at(now)
        if args.start or (args.end and runs):
            new = _changed(old if runs else Night(now, now + USUAL_MS), args, runtime, now)
            answer.loosens = _loosening(old, new) if runs and not args.by_person else ""
            if not answer.loosens:
                await nights.put_in_force(runtime, new)
                await nights.end_if_due(runtime)
                answer.began, answer.ended = not runs, args.end
                answer.awake_fault = "" if args.end else await nights.stay_awake(runtime)
    async with runtime.lock:
        answer.night = await nights.latest_night(runtime)
    return answer


def _changed(night: Night, args: NightArgs, runtime: Runtime, now: int) -> Night:
    if args.end:
        return replace(night, until=now)
    until = now + args.for_ms if args.for_ms else night.until
    if args.until is not None:
        until = parse_end(args.until, runtime.settings.zone(), now)
    if until - now > LONGEST_MS:
        raise SidecarError("a night lasts 7 days at most")
    money = to_nano(Decimal(str(args.usd))) if args.usd else night.money
    return replace(night, until=until, money=money, week_percent=args.week_percent or night.week_percent)


def _loosening(old: Night, new: Night) -> str:
    if 0 < old.money < new.money or 0 < old.week_percent < new.week_percent:
        return "raise the night's total"
    return "end the night early" if new.until < old.until else ""
