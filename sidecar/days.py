"""Times, durations and calendar days in the configured time zone. Times are milliseconds since the Unix epoch."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo

from policies.facts import DAY_MS, HOUR_MS
from sidecar.errors import SidecarError

EPOCH = datetime.fromtimestamp(0, UTC)
DURATION_EXAMPLES = "90s, 30m, 1h30m, 2d or 2w"
END_EXAMPLES = "7:00, 6:30am or 2026-12-03T07:00"
UNIT_MS = {"y": 365 * DAY_MS, "mo": 30 * DAY_MS, "w": 7 * DAY_MS, "d": DAY_MS}
UNIT_MS |= {"h": HOUR_MS, "m": 60_000, "s": 1000, "ms": 1}

_PART = r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|mo|[ywdhms]) ?"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def steady_ms() -> int:
    """Returns the time on a clock that nobody sets. Deadlines use it, since the wall clock can be put back."""
    return time.monotonic_ns() // 1_000_000


def iso(at: int) -> str:
    return (EPOCH + timedelta(milliseconds=at)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def from_iso(at: str) -> int:
    return round(datetime.fromisoformat(at).timestamp() * 1000)


def start_of(day: date, zone: tzinfo) -> int:
    return round(datetime(day.year, day.month, day.day, tzinfo=zone).timestamp() * 1000)


class Days:
    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone
        self._day, self._start, self._end = "", 0, 0

    def of(self, at: int) -> str:
        """Returns the ISO date of a time. It caches the day, so a run of times on one day is quick."""
        if not self._start <= at < self._end:
            day = datetime.fromtimestamp(at / 1000, self.zone).date()
            self._day = day.isoformat()
            self._start, self._end = start_of(day, self.zone), start_of(day + timedelta(1), self.zone)
        return self._day

    def clock_time(self, at: int, now: int, *, with_zone: bool = True) -> str:
        """Spells a time to come as `14:05 CET`, rounded up to the minute. A distant one has its day too."""
        day = "" if at - now < 20 * HOUR_MS else "%a " if at - now < 6 * DAY_MS else "%a %d %b "
        return local(at + -at % 60_000, self.zone).strftime(f"{day}%H:%M{' %Z' * with_zone}")


def local(at: int, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(at / 1000, zone)


def moment(at: int, zone: tzinfo) -> str:
    return f"{local(at, zone):%Y-%m-%d %H:%M}"


def parse_duration(text: str) -> int | None:
    """Returns the milliseconds in numbers with units, such as `1.5h` or `2d 10s`, and None for any other text."""
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", spelled):
        return None
    return round(sum(float(number) * UNIT_MS[unit] for number, unit in re.findall(_PART, spelled)))


def parse_end(text: str, zone: tzinfo, now: int) -> int:
    """Returns the time to come that `--until` names: a date with a time, or the next time that the clock shows one."""
    spelled, today, times = text.strip().upper(), local(now, zone).date(), list[datetime]()
    for form in ("%H:%M", "%H", "%I:%M%p", "%I%p"):
        with suppress(ValueError):
            clock = datetime.strptime(spelled.replace(" ", ""), form).replace(tzinfo=zone).time()
            # When the clocks go back, a time comes twice.
            times = [
                datetime.combine(today + timedelta(days), clock.replace(fold=fold), zone)
                for days in (0, 1)
                for fold in (0, 1)
            ]
    if ":" in spelled and not times:
        with suppress(ValueError):
            given = datetime.fromisoformat(spelled)
            times = [given.replace(tzinfo=given.tzinfo or zone)]
    if not times:
        raise SidecarError(f"--until {text!r} is not a time, such as {END_EXAMPLES}")
    for each in times:
        if (at := (each - EPOCH) // timedelta(milliseconds=1)) > now:
            return at
    raise SidecarError(f"--until {text!r} has passed: it is now {moment(now, zone)}")
