"""The values of `--since` and `--until`."""

from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo

from sidecar.days import start_of
from sidecar.durations import EXAMPLES, parse_duration
from sidecar.errors import SidecarError
from sidecar.reports.clock import local

FORMS = f"2026-12-02, 2026-12-02T14:30, today, yesterday, or an age such as {EXAMPLES}"
DAYS_BACK = {"today": 0, "yesterday": 1}


def parse_time(flag: str, text: str, zone: tzinfo, now: int) -> int:
    """The time that a flag names, in epoch milliseconds. A day means its start, and for `--until` its end."""
    word = text.strip().lower()
    if (age := parse_duration(word)) is not None:
        return max(0, now - age)
    with suppress(ValueError, OverflowError):
        if day := _day(word, local(now, zone).date()):
            at = start_of(day + timedelta(flag == "--until"), zone)
        else:
            time = datetime.fromisoformat(word.upper())
            at = round(time.replace(tzinfo=time.tzinfo or zone).timestamp() * 1000)
        local(at, zone)  # a time at the calendar's edge could not be printed
        return max(0, at)
    raise SidecarError(f"{flag} {text!r} is not a time; use {FORMS}")


def _day(word: str, today: date) -> date | None:
    if word in DAYS_BACK:
        return today - timedelta(DAYS_BACK[word])
    try:
        return date.fromisoformat(word)
    except ValueError:
        return None
