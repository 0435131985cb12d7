"""Checks the whole path from each harness to the store, and mends nothing."""

from collections.abc import Iterator, Sequence

from sidecar.bus.login import Login, login_for
from sidecar.client import Health, joined_login
from sidecar.doctor import bus
from sidecar.doctor.files import check_limits, check_notify, check_settings, check_store
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.harness import Harness
from sidecar.paths import Paths
from sidecar.settings import load


def examine(paths: Paths, harnesses: Sequence[Harness], *, quick: bool = False) -> Iterator[Finding]:
    """Yields each check's finding as it is made. `quick` stops after the daemon, and writes nothing to the store.

    Those of `harnesses` that have a bridge are checked. If none has, those that are on this machine are.
    """
    installed = {harness: found for harness in harnesses if (found := harness.installed_login())}
    try:
        settings, joined = load(paths), joined_login(paths)
        login = joined or login_for(settings.broker, paths)
    except SidecarError as error:
        yield Finding("settings", "fail", str(error), "Correct it; `sidecar config` checks the settings again.")
        if not installed:
            return
        # A running daemon keeps its last good settings, and a bridge knows the way to it.
        login, elsewhere = next(iter(installed.values()))
        settings_login, embedded = None, not elsewhere
    else:
        yield check_settings(paths, settings, joined)
        if not (quick or joined):
            yield from check_notify(paths, settings)
        elsewhere = joined is not None
        settings_login, embedded = None if joined else login, not (joined or settings.broker.url)
    if not quick:
        yield Finding("store", "skip", "kept by the daemon that this host joined") if elsewhere else check_store(paths)
    findings, health = bus.check_daemon(login, embedded=embedded)
    yield from findings
    if quick:
        return
    if health and elsewhere:
        yield check_limits(login)
    used = [harness for harness in harnesses if harness not in installed and harness.is_present()]
    for harness in installed or used:
        bridge_login, bridge_joined = installed.get(harness) or (None, False)
        yield from _check_harness(harness, bridge_login, None if bridge_joined else settings_login, health)
    for harness in used if installed else ():
        remedy = f"To guard it, run `sidecar install --harness {harness.traits.name}`."
        yield Finding("bridge", "warn", f"{harness.title} is here too, and is not guarded", remedy)
    if not (installed or used):
        yield Finding("bridge", "skip", "no harness is on this machine. Once one is, `sidecar setup` guards it")


def _check_harness(
    harness: Harness, login: Login | None, expected: Login | None, health: Health | None
) -> Iterator[Finding]:
    bridge = harness.check_bridge(expected)
    yield bridge
    yield from harness.check_program()
    if health and health.status.settings and login and bridge.status != "fail":
        yield bus.check_round_trip(login, health.status.settings.deadline_ms)
    else:
        yield Finding("round_trip", "skip", "it needs the daemon and the bridge")
