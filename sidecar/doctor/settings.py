"""Checks whose settings are in force, and whether alerts can be sent, for `sidecar doctor`."""

import asyncio
from collections.abc import Iterator

import msgspec

from policies import watch
from policies.units import counted
from sidecar.bus.login import Login
from sidecar.client import ask
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.paths import Paths
from sidecar.receivers import receivers_for
from sidecar.settings import Settings
from sidecar.settings.view import View


def check_file(paths: Paths, settings: Settings, joined: Login | None) -> Finding:
    if not joined:
        return Finding("settings", "ok", str(paths.settings) if paths.settings.exists() else "the defaults")
    if not settings.sets_anything():
        return Finding("settings", "ok", "those of the daemon that this host joined")
    detail = f"{paths.settings} has no effect: this host has joined the daemon at {joined.url}"
    return Finding("settings", "warn", detail, "Set limits in that daemon's file. `sidecar config` shows them.")


def check_limits(login: Login) -> Finding:
    """Asks a team's daemon for the limits on this host."""
    try:
        values = msgspec.convert(asyncio.run(ask(login, "config")), View).values
    except SidecarError as error:
        return Finding("limits", "warn", f"the daemon did not tell them: {error}", "Upgrade the daemon.")
    limits = [
        f"{name}.{key} = {value}"
        for name in ("budget", "spend")
        for key, value in values[name].items()
        if key.startswith("max_") and value is not None and values[name]["enabled"]
    ]
    more = ["overrides change some by project or harness"] if "override" in values else []
    return Finding("limits", "ok", ", ".join([f"mode = {values['mode']}", *limits, *more]))


def check_notify(paths: Paths, settings: Settings) -> Iterator[Finding]:
    """Checks the receivers' URLs without sending an alert. Yields nothing if no alert is to be sent."""
    try:
        receivers = receivers_for(settings.table(watch.POLICY), paths)
    except SidecarError as error:
        yield Finding("notify", "fail", str(error), "Correct [notify]; until then no alert is sent.")
        return
    if receivers:
        yield Finding("notify", "ok", f"{counted(len(receivers), 'receiver')}; `sidecar notify --test` tries them")
    elif settings.table(watch.POLICY).sends:
        yield Finding("notify", "warn", "its urls_file holds no URL", "Put one URL on each line of it.")
