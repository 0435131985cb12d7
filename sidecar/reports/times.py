"""The values of `--since` and `--until`."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo

from policies.facts import DAY_MS, HOUR_MS
from sidecar.days import start_of
from sidecar.errors import SidecarError
from sidecar.reports.words import local

FORMS = "2026-12-02, 2026-12-02T14:30, today, yesterday, or an age such as 30m, 12h, 7d or 2w"
UNIT_MS = {"m": 60_000, "h": HOUR_MS, "d": DAY_MS, "w": 7 * DAY_MS}
DAYS_BACK = {"today": 0, "yesterday": 1}


def parse_time(flag: str, text: str, zone: tzinfo, now: int) -> int:
    """In milliseconds since the epoch. A day means its start, and for `--until` its end."""
    word = text.strip().lower()
    if age := re.fullmatch(r"(\d{1,9}) ?([mhdw])", word):
        return max(0, now - int(age[1]) * UNIT_MS[age[2]])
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
