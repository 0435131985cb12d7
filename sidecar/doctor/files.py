"""Checks the settings, the alert receivers and the store, for `sidecar doctor`."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path
from socket import gethostname

import msgspec

from policies import watch
from policies.units import counted
from sidecar.bus.login import Login
from sidecar.client import ask
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.paths import Paths
from sidecar.receivers import receivers_for
from sidecar.settings import Settings, load
from sidecar.settings.view import View
from sidecar.store import Store


def check_settings(paths: Paths, settings: Settings, joined: Login | None) -> Finding:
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


def check_store(paths: Paths) -> Finding:
    """Reads every page of the SQLite file, or asks PostgreSQL."""
    try:
        settings = load(paths)
    except SidecarError:  # which the check of the settings reports
        return _check_file(paths.store)
    return _check_database(settings, paths) if settings.store.url else _check_file(paths.store)


def _check_database(settings: Settings, paths: Paths) -> Finding:
    try:
        with Store.open_for(settings, paths) as store:
            store.check()
            turns, daemons = store.turns.count(), store.daemons()
    except SidecarError as error:
        return Finding("store", "fail", str(error), "Until a daemon can use the database, on_failure applies.")
    detail = f"{store.location}, {counted(turns, 'turn')}; {daemons.describe()}"
    if not settings.broker.url and any(name.endswith(f" on {gethostname()}") for name in daemons.standbys):
        remedy = (
            "This machine's daemon has a broker of its own, and guards nothing while it stands by. "
            "Give it its own [broker] prefix, or the active daemon's [broker] url."
        )
        return Finding("store", "fail", detail, remedy)
    return Finding("store", "ok", detail)


def _check_file(store: Path) -> Finding:
    nearest = next(path for path in (store, *store.parents) if os.access(path, os.F_OK))
    if not os.access(nearest, os.R_OK | os.W_OK) or (nearest != store and not nearest.is_dir()):
        remedy = "Run this as the daemon's user, mend the permissions, or choose another SIDECAR_HOME."
        return Finding("store", "fail", f"{store} cannot be written, because of {nearest}", remedy)
    if nearest != store:
        return Finding("store", "ok", f"none yet; the daemon creates {store}")
    try:
        with Store.open_to_read(store) as opened:
            opened.check()
            turns = opened.turns.count()
    except SidecarError as error:
        return Finding("store", "fail", str(error), "Stop the daemon before you replace or move the store.")
    return Finding("store", "ok", f"{store}, {counted(turns, 'turn')}")
