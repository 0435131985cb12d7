"""The one grammar of durations on the command line, for `--since`, `--until` and `pause --for`."""

import re

from policies.facts import DAY_MS, HOUR_MS

EXAMPLES = "90s, 30m, 1h30m, 2d or 2w"
UNIT_MS = {"w": 7 * DAY_MS, "d": DAY_MS, "h": HOUR_MS, "m": 60_000, "s": 1000}

_PART = r"(\d{1,9}(?:\.\d{1,9})?) ?([wdhms]) ?"


def parse_duration(text: str) -> int | None:
    """The milliseconds in one or more numbers with units, such as `1.5h` or `2d 10s`. None for any other text."""
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", spelled):
        return None
    return round(sum(float(number) * UNIT_MS[unit] for number, unit in re.findall(_PART, spelled)))
