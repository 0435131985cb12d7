"""Checks the whole path from a harness to the store, and mends nothing."""

from collections.abc import Iterator

from sidecar.bus.login import login_for
from sidecar.client import client_login
from sidecar.doctor import bus
from sidecar.doctor.store import check_store
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.harness import Harness
from sidecar.paths import Paths
from sidecar.settings import load


def examine(paths: Paths, harness: Harness, *, quick: bool = False) -> Iterator[Finding]:
    """Yields each check's finding as it is made. `quick` stops after the daemon, and writes nothing to the store."""
    bridge_login, joined = harness.installed_login() or (None, False)
    try:
        broker, login = load(paths).broker, client_login(paths)
    except SidecarError as error:
        yield Finding("settings", "fail", str(error), "Correct it; `sidecar config` checks the settings again.")
        if bridge_login is None:
            return
        # A running daemon keeps its last good settings, and the bridge knows the way to it.
        login, settings_login, embedded = bridge_login, None, not joined
    else:
        yield Finding("settings", "ok", str(paths.settings) if paths.settings.exists() else "the defaults")
        uses_joined_broker = joined and login == bridge_login and not broker.url
        settings_login = None if uses_joined_broker else login_for(broker, paths)
        embedded = not (uses_joined_broker or broker.url)
    if not quick:
        elsewhere = joined and settings_login is None
        yield Finding("store", "skip", "kept by the daemon that this host joined") if elsewhere else check_store(paths)
    findings, health = bus.check_daemon(login, embedded=embedded)
    yield from findings
    if quick:
        return
    bridge = harness.check_bridge(None if joined else settings_login)
    yield bridge
    yield from harness.check_program()
    if health and health.status.settings and bridge_login and bridge.status != "fail":
        yield bus.check_round_trip(bridge_login, health.status.settings.deadline_ms)
    else:
        yield Finding("round_trip", "skip", "it needs the daemon and the bridge")
