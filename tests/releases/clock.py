"""Moves a recording to the present, so that retention, advice and the day's caps treat it as they did then."""

import re
import time
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

MINUTE_MS = 60_000
DAY_MS = 86_400_000
REACH_MS = 60 * DAY_MS
"""A number this close to the recording's moment is a time."""
MILLIS = re.compile(r"\b\d{13}\b")
DATES = re.compile(r"\b\d{4}-\d\d(-\d\d(T[\d:.]+Z)?)?\b")


def now_ms():
    return round(time.time() * 1000)


def noon_zone(at):
    """A zone in which it is between noon and one o'clock, so that no test meets midnight."""
    return f"Etc/GMT{datetime.fromtimestamp(at / 1000, UTC).hour - 12:+d}"


def iso(at):
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=at)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Shift:
    """Maps each time, day, month and zone in a value from the moment `then` to now."""

    def __init__(self, then):
        now = now_ms()
        # The store sums turns by UTC day, so a recording's last minutes must not be moved across midnight.
        if (past := (now + 2 * MINUTE_MS) % DAY_MS) < 15 * MINUTE_MS:
            now -= past
        self._whole_days_ms = (now // DAY_MS - then // DAY_MS) * DAY_MS
        self.then, self.ms, self.zone = then, now - then, noon_zone(now)
        self._today = _day(now)
        self._days = self._today - _day(then)

    def __call__(self, value):
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        if isinstance(value, str):
            text = MILLIS.sub(lambda match: str(self(int(match[0]))), value)
            return DATES.sub(self._date, text).replace(noon_zone(self.then), self.zone)
        if isinstance(value, int) and abs(value - self.then) < REACH_MS:
            return value + (self.ms if value % DAY_MS else self._whole_days_ms)
        return value

    def _date(self, match):
        if match[2]:
            return iso(round(datetime.fromisoformat(match[0]).timestamp() * 1000) + self.ms)
        if match[1]:
            return (date.fromisoformat(match[0]) + self._days).isoformat()
        month = f"{self._today:%Y-%m}"
        return month if match[0] == f"{_day(self.then):%Y-%m}" else f"{self._today.replace(day=1) - timedelta(1):%Y-%m}"


def _day(at):
    return datetime.fromtimestamp(at / 1000, ZoneInfo(noon_zone(at))).date()
