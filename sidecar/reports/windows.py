"""Describes the last readings of usage windows, for `sidecar status`, the status line and the reports."""

from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo

from policies import quota
from policies.traits import Traits
from policies.units import span
from policies.windows import FIVE_HOUR, WEEK, percent, title
from sidecar.days import Days, iso
from sidecar.engine.windows import HostState
from sidecar.harnesses import TRAITS
from sidecar.protocol.live import WindowNow
from sidecar.settings import Settings

NAMES = ("Harness", "Window")
FIGURES = ("Used", "Cap", "Resets", "Runs out", "Read")
SHORT_NAMES = {FIVE_HOUR: "5h", WEEK: "week"}


def windows_now(host: str, state: HostState, settings: Settings, now: int) -> Iterator[WindowNow]:
    """Yields a host's windows. One whose reset has passed is left out, since nothing is known of its successor."""
    for harness, windows in sorted(state.windows.items()):
        caps = settings.resolve(host, TRAITS.get(harness) or Traits(harness), "").table(quota.POLICY)
        for name, window in sorted(windows.items()):
            if now < window.resets_at:
                runs_out_at = window.runs_out_at(now)
                yield WindowNow(
                    host=host,
                    harness=harness,
                    window=name,
                    used_percent=window.used_percent,
                    resets_at=iso(window.resets_at),
                    read_at=iso(window.read_at),
                    age_ms=max(0, now - window.read_at),
                    runs_out_at=iso(runs_out_at) if runs_out_at else None,
                    limit_percent=quota.limit_of(caps, window),
                )


def rows(windows: Sequence[WindowNow], zone: tzinfo) -> list[tuple[str, ...]]:
    """Returns the cells under `NAMES` and `FIGURES`."""
    several = len({window.host for window in windows}) > 1
    return [
        (
            window.harness + (f" on {window.host}" if several else ""),
            title(window.window),
            percent(window.used_percent),
            percent(window.limit_percent) if window.limit_percent else "-",
            _time(window, window.resets_at, zone),
            _time(window, window.runs_out_at, zone) if window.runs_out_at else "-",
            f"{_age(window.age_ms)} ago",
        )
        for window in windows
    ]


def notes(windows: Sequence[WindowNow]) -> Iterator[str]:
    if any(window.runs_out_at for window in windows):
        yield '"Runs out" is when a window will be used up at the pace of the last hour, if that is before its reset.'


def brief(windows: Sequence[WindowNow], zone: tzinfo) -> str:
    """Sums up one harness's windows in a line, as `5h 42% (resets 14:05) · week 61% (runs out Fri 09:30)`."""
    parts = []
    for window in windows:
        word, at = ("runs out", window.runs_out_at) if window.runs_out_at else ("resets", window.resets_at)
        name = SHORT_NAMES.get(window.window) or title(window.window)
        parts.append(f"{name} {window.used_percent:.0f}% ({word} {_time(window, at, zone)})")
    age = min((window.age_ms for window in windows), default=0)
    return " · ".join(parts + ([f"read {_age(age)} ago"] if age >= 60_000 else []))


def _time(window: WindowNow, at: str, zone: tzinfo) -> str:
    return Days(zone).clock_time(_ms(at), _ms(window.read_at) + window.age_ms, with_zone=False)


def _ms(at: str) -> int:
    return round(datetime.fromisoformat(at).timestamp() * 1000)


def _age(ms: int) -> str:
    return f"{ms // 1000}s" if ms < 60_000 else f"{ms // 60_000}m" if ms < 3_600_000 else span(ms)
