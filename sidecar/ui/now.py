"""Answers the calls of the view Now: what `sidecar status` shows, and what `allow`, `stop` and `night` do."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sidecar import night
from sidecar.client import Health, tell
from sidecar.errors import SidecarError
from sidecar.harnesses import TITLES
from sidecar.protocol import wire
from sidecar.protocol.live import Present
from sidecar.protocol.recap import NightAnswer
from sidecar.reports.status import daemon_line
from sidecar.reports.words import host_name


class Nothing(Struct):
    pass


class SessionArgs(Struct):
    session: wire.Name


class NightArgs(Struct, rename="camel"):
    usd: float | None = None
    week_percent: Annotated[float, Meta(ge=1, le=100)] | None = None
    until: wire.Name | None = None


def present(config: Path | None, args: Nothing) -> dict[str, Any]:
    """Returns the daemon's state, or under `away` why it gives none."""
    try:
        health = msgspec.convert(tell(config, "ping"), Health)
        live = msgspec.convert(tell(config, "sessions"), Present)
    except SidecarError as error:
        return {"titles": TITLES, "away": str(error)}
    hosts = {cap.spender: host_name(cap.spender) for cap in live.caps}
    return {"titles": TITLES, "daemon": daemon_line(health, live), "present": live, "hostNames": hosts}


def allow(config: Path | None, args: SessionArgs) -> Any:
    return tell(config, "allow", session=args.session, or_next=True)


def stop(config: Path | None, args: SessionArgs) -> Any:
    return tell(config, "stop", session=args.session)


def start_night(config: Path | None, args: NightArgs) -> NightAnswer:
    return night.start(config, night.Request(args.usd, args.week_percent, args.until))


def night_spoilers(config: Path | None, args: Nothing) -> list[dict[str, str]]:
    found = night.spoilers(config, night.current(config))
    return [{"detail": each.detail, "remedy": each.remedy} for each in found]


def end_night(config: Path | None, args: Nothing) -> NightAnswer:
    return night.end(config)
