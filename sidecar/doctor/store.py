"""Checks the store for `sidecar doctor`: reads every page of the SQLite file, or asks PostgreSQL."""

import os
from pathlib import Path
from socket import gethostname

from policies.units import counted
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.paths import Paths
from sidecar.settings import Settings, load
from sidecar.store import Store


def check_store(paths: Paths) -> Finding:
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
