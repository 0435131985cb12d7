"""The clock, and calendar days in the configured time zone. Times are milliseconds since the Unix epoch."""

import time
from datetime import UTC, date, datetime, timedelta, tzinfo

EPOCH = datetime.fromtimestamp(0, UTC)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def iso(at: int) -> str:
    return (EPOCH + timedelta(milliseconds=at)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def start_of(day: date, zone: tzinfo) -> int:
    return round(datetime(day.year, day.month, day.day, tzinfo=zone).timestamp() * 1000)


class Days:
    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone
        self._day, self._start, self._end = "", 0, 0

    def of(self, at: int) -> str:
        """The ISO date of a time in milliseconds. Quick for a run of times on one day."""
        if not self._start <= at < self._end:
            day = datetime.fromtimestamp(at / 1000, self.zone).date()
            self._day = day.isoformat()
            self._start, self._end = start_of(day, self.zone), start_of(day + timedelta(1), self.zone)
        return self._day
