"""Works out how much of a night's total is used, and words a night for a person."""

from collections.abc import Iterator
from datetime import tzinfo

from policies import night as policy
from policies.facts import Night
from policies.units import dollars, span, to_usd
from policies.windows import percent
from sidecar.days import from_iso, iso, local
from sidecar.protocol.recap import NightNow


def night_now(night: Night, state: policy.State, logged: int, now: int) -> NightNow | None:
    """Returns the night's figures, or None if there never was one. `logged` is what only logs told of."""
    if not night.since:
        return None
    state = state.of(night)
    return NightNow(
        since=iso(night.since),
        until=iso(night.until),
        running=night.runs_at(now),
        spent_usd=to_usd(state.spent + logged),
        limit_usd=to_usd(night.money) if night.money else None,
        week_percent=state.week_percent,
        limit_week_percent=night.week_percent or None,
        estimated=state.estimated,
        unpriced=state.unpriced,
    )


def day_and_time(at: str, zone: tzinfo) -> str:
    return f"{local(from_iso(at), zone):%a %H:%M}"


def until_when(night: NightNow, zone: tzinfo, now: int) -> str:
    """Words the end of a running night, as `until Wed 07:00 CET, in 8h12m`."""
    until = from_iso(night.until)
    return f"until {local(until, zone):%a %H:%M %Z}, in {span(max(0, until - now))}"


def limits(night: NightNow) -> Iterator[str]:
    if night.limit_usd:
        yield dollars(night.limit_usd)
    if night.limit_week_percent:
        yield f"{percent(night.limit_week_percent)} of the week"


def used(night: NightNow) -> str:
    """Words what is used, as `about $3.10 of $10.00 and 4% of the week`."""
    money = f"about {dollars(night.spent_usd)}" + (f" of {dollars(night.limit_usd)}" if night.limit_usd else "")
    if not (night.week_percent or night.limit_week_percent):
        return money
    allowed = f" ({percent(night.limit_week_percent)} allowed)" if night.limit_week_percent else ""
    return f"{money} and {percent(night.week_percent)} of the week{allowed}"


def describe_night(night: NightNow, zone: tzinfo, now: int) -> str:
    """Words a running night in a sentence."""
    return f"A night runs {until_when(night, zone, now)}. It has used {used(night)}."
