"""Checks the whole path from dsh to the store, and mends nothing."""

from collections.abc import Iterator

from sidecar.bus.login import login_for
from sidecar.doctor import bus
from sidecar.doctor.store import check_store
from sidecar.errors import SidecarError
from sidecar.harnesses.dsh import checks as harness
from sidecar.harnesses.dsh.home import DshHome, client_login
from sidecar.harnesses.finding import Finding
from sidecar.paths import Paths
from sidecar.settings import load


def examine(paths: Paths, home: DshHome, *, quick: bool = False) -> Iterator[Finding]:
    """`quick` stops after the daemon, and writes nothing to the store."""
    installed, joined = home.login() or (None, False)
    try:
        broker, login = load(paths).broker, client_login(paths)
    except SidecarError as error:
        yield Finding("settings", "fail", str(error), "Correct it; `sidecar config` checks the settings again.")
        if installed is None:
            return
        own = None  # a running daemon keeps its last good settings, and the bridge knows the way to it
        login, embedded = installed, not joined
    else:
        yield Finding("settings", "ok", str(paths.settings) if paths.settings.exists() else "the defaults")
        own = None if joined and login == installed and not broker.url else login_for(broker, paths)
        embedded = own is not None and not broker.url
    if not quick:
        elsewhere = joined and own is None
        yield Finding("store", "skip", "kept by the daemon that this host joined") if elsewhere else check_store(paths)
    findings, health = bus.check_daemon(login, embedded=embedded)
    yield from findings
    if quick:
        return
    yield (bridge := harness.check_bridge(home, None if joined else own))
    yield harness.check_dsh(home)
    yield from harness.check_plugins(home)
    if health and health.status.settings and installed and bridge.status != "fail":
        yield bus.check_round_trip(installed, health.status.settings.deadline_ms)
    else:
        yield Finding("round_trip", "skip", "it needs the daemon and the bridge")
