"""Starts, changes and ends a night, and reads its summary. The command line and the web page both call this."""

from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import psutil

from policies import budget, watch
from policies.units import counted, dollars
from sidecar.client import joined_login, tell
from sidecar.days import now_ms
from sidecar.doctor import examine
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES
from sidecar.harnesses.finding import Finding
from sidecar.paths import locate
from sidecar.person import require_person
from sidecar.protocol.live import Present
from sidecar.protocol.recap import NightAnswer, NightNow, Recap
from sidecar.reports.history import open_history
from sidecar.reports.night import describe_night, limits, until_when
from sidecar.reports.recap import without_undone
from sidecar.reports.selection import parse_time
from sidecar.settings import Settings, load
from sidecar.store.history import Selection

HARMLESS = "the sidecar is tested with"
"""In one of the doctor's warnings: a harness's version is merely another than the tests'."""


class Request(NamedTuple):
    """What a person asks of a night. None leaves a running night's value, and otherwise means no limit, or 8 hours."""

    usd: float | None = None
    week_percent: float | None = None
    until: str | None = None
    """A time as it was typed, such as `7:00`. The daemon reads it in the `timezone` setting."""
    for_ms: int | None = None


def current(config: Path | None) -> NightAnswer:
    """Returns the latest night. Like each function here, it takes the value of `--config` and raises SidecarError."""
    return _ask(config)


def start(config: Path | None, request: Request) -> NightAnswer:
    """Starts a night, or changes the running one. Only a person may raise its total or bring its end forward."""
    return _ask(config, start=True, **request._asdict())


def end(config: Path | None) -> NightAnswer:
    """Ends the running night, if there is one, which sends its summary. Only a person may."""
    return _ask(config, end=True)


def _ask(config: Path | None, **args: Any) -> NightAnswer:
    answer = msgspec.convert(tell(config, "night", **args), NightAnswer)
    if not answer.loosens:
        return answer
    require_person(config, answer.loosens)
    return msgspec.convert(tell(config, "night", **args, by_person=True), NightAnswer)


def summary(config: Path | None, since: str | None = None) -> Recap:
    """Returns the summary from a time as it was typed, or else of the last night or day. It needs no daemon."""
    paths = locate(config)
    with open_history(paths) as history:
        at = None if since is None else parse_time("--since", since, history.zone, history.now)
        recap = history.source.recap(Selection(at), 0)
    recap.needs = without_undone(recap.needs, paths.data, load(paths).checkpoints)
    return recap


def spoilers(config: Path | None, answer: NightAnswer) -> list[Finding]:
    """Returns what would spoil the night in `answer`, each with its remedy. It runs the doctor's checks."""
    paths = locate(config)
    examined = examine(paths, [make() for make in HARNESSES.values()])
    found = [each for each in examined if each.remedy and HARMLESS not in each.detail]
    if not any(make().installed_login() for make in HARNESSES.values()) and not found:
        found.append(_warning("bridge", "no harness is guarded, except in a `sidecar exec`", "Run `sidecar setup`."))
    if answer.night and not joined_login(paths):
        with suppress(SidecarError):  # the doctor has named a fault in the settings
            present = msgspec.convert(tell(config, "sessions"), Present)
            found += [*_in_settings(load(paths), answer.night), *_at_present(present, answer.night)]
    return [*found, *_in_power()]


def _in_settings(settings: Settings, night: NightNow) -> Iterator[Finding]:
    if not settings.table(watch.POLICY).sends:
        remedy = "Run `sidecar config set notify.urls ntfy://YOUR-TOPIC`, then `sidecar notify --test`."
        if not settings.table(watch.POLICY).enabled:
            remedy = "Run `sidecar config set notify.enabled true`."
        yield _warning("notify", "no alert URL is in use, so neither an alert nor the summary will reach you", remedy)
    if not (night.limit_usd or night.limit_week_percent):
        yield _warning("total", "the night has no total", "Run `sidecar night --usd 10`, or `--week-percent 20`.")
    effects = {
        "spend": "the night's total does not hold",
        "resume": "no limit or outage is waited out",
        "continue": "a reply that is cut off ends the work",
    }
    for table, effect in effects.items():
        if table in settings.tables and not settings.tables[table].enabled:
            key = f"{table}.enabled"
            yield _warning("settings", f"{key} is false, so {effect}", f"Run `sidecar config set {key} true`.")
    if not settings.checkpoints.enabled:
        remedy = "Run `sidecar config set checkpoints.enabled true`."
        yield _warning("settings", "checkpoints are off, so no damage can be undone", remedy)
    changes = settings.table(budget.POLICY)
    if changes.enabled and changes.action in ("ask", "deny") and changes.max_files <= budget.Settings().max_files:
        detail = f"a prompt may change only {counted(changes.max_files, 'file')}, and then needs you"
        yield _warning("budget", detail, "For a larger task, raise budget.max_files and budget.max_mutations.")


def _at_present(present: Present, night: NightNow) -> Iterator[Finding]:
    for cap in present.caps:
        left = cap.limit_usd - min(cap.spent_usd, cap.limit_usd)
        if night.limit_usd and left < night.limit_usd - night.spent_usd:
            detail = f"{cap.cap} has only {dollars(left)} left, so it may end the work before the night's total does"
            higher = ceil(cap.spent_usd + night.limit_usd)
            yield _warning("cap", detail, f"Run `sidecar config set spend.{cap.cap} {higher}`.")
    if night.limit_week_percent and not night.limit_usd and not any(each.window == "week" for each in present.windows):
        detail = "no harness has told of a weekly window yet, and work on an API key takes none of one"
        yield _warning("total", detail, "Give the night a total in dollars too: `sidecar night --usd 10`.")
    if waiting := sum(prompt.state in ("approval", "held") for prompt in present.prompts):
        detail = f"{counted(waiting, 'session')} already waiting for you, or held"
        yield _warning("waiting", detail, "`sidecar status` says which.")


def _in_power() -> Iterator[Finding]:
    with suppress(AttributeError, OSError, NotImplementedError):  # psutil does not know every machine's battery
        if (battery := psutil.sensors_battery()) and battery.power_plugged is False:
            yield _warning("power", f"the machine runs on its battery, at {battery.percent:.0f}%", "Plug it in.")


def _warning(check: str, detail: str, remedy: str) -> Finding:
    return Finding(check, "warn", detail, remedy)


def sentences(answer: NightAnswer) -> Iterator[str]:
    """Words a night that has just begun, or that runs."""
    night, zone = answer.night, ZoneInfo(answer.timezone)
    if not (night and night.running):
        yield "No night is running."
        return
    if not answer.began:
        yield describe_night(night, zone, now_ms())
        return
    yield f"The night has begun. It runs {until_when(night, zone, now_ms())}."
    if total := " or ".join(limits(night)):
        yield f"All agents together are stopped at {total}."
    yield "A provider's limit that resets before the end is waited out."
    if not answer.awake_fault:
        yield "The machine stays awake while agents work. Leave a laptop's lid open."
    yield "In the morning, run `sidecar summary`. `sidecar night --end` ends it sooner."
