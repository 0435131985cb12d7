"""The checks on dsh's side: the bridge, dsh itself, and plugins that would act twice."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.dsh import patch
from sidecar.harnesses.dsh.home import BUNDLE, CODE, DshHome
from sidecar.harnesses.dsh.plugins.leftovers import installed_plugins
from sidecar.harnesses.dsh.plugins.sources import Faults, read_rows
from sidecar.harnesses.finding import Finding
from sidecar.host.link import spool_folder

TESTED_DSH = "0.2.1-rc.2"
SUPPORTED = {(0, 1, 5): "0.1.5-rc.1", (0, 2, 1): TESTED_DSH}
"""The supported releases, each with the build of it that the tests run."""
VERSION_S = 20
INSTALL = "Run `sidecar install`, then restart dsh."


class _Manifest(msgspec.Struct):
    version: str


def check_bridge(home: DshHome, expected: Login | None) -> Finding:
    """Checks the bridge's row, files and login. `expected` is the login that the settings give, if they decide it."""
    try:
        listed = home.read_patch(patch.has_row)
    except SidecarError as error:
        return Finding("bridge", "fail", str(error), "Correct that file: dsh does not boot with it.")
    if not listed:
        return Finding("bridge", "fail", f"not installed in {home.path}", f"{INSTALL} For another home, set DSH_HOME.")
    for row in read_rows(home.path, Faults()):
        if row.fields.get("id") == patch.ROW_ID and row.fields.get("disabled") is True:
            return Finding("bridge", "fail", f"disabled at {row.place}", "Remove `disabled` there, then restart dsh.")
    login, _ = home.login() or (None, False)
    if login is None:
        return Finding("bridge", "fail", f"its login in {home.folder} is missing or damaged", INSTALL)
    try:
        version = msgspec.json.decode((home.folder / "package.json").read_bytes(), type=_Manifest).version
        current = all((home.folder / name).read_bytes() == (BUNDLE / name).read_bytes() for name in CODE)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        return Finding("bridge", "fail", f"its files in {home.folder} are missing or damaged ({error})", INSTALL)
    if not current:
        return Finding("bridge", "fail", f"version {version} differs from the one that this command ships", INSTALL)
    if expected and login != expected:
        return Finding("bridge", "fail", f"its login for {login.url} is not the one in the settings", INSTALL)
    return Finding("bridge", "ok", f"version {version} in {home.folder}")


def check_dsh(home: DshHome) -> Finding:
    """Checks the version of the dsh on PATH."""
    program = shutil.which("dsh") or shutil.which("dsh", path=Path(sys.executable).parent)
    tested = " and ".join(SUPPORTED.values())
    if program is None:
        remedy = f"Put it on PATH, or check the version of the one you use: the bridge is tested with {tested}."
        return Finding("dsh", "warn", "no `dsh` is on PATH, so its version is unknown", remedy)
    try:
        output = subprocess.check_output(
            [program, "--version"],
            env=os.environ | {"DSH_HOME": str(home.path)},  # the wheel's dsh does not start without it
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            errors="replace",
            timeout=VERSION_S,
        )
    except (OSError, subprocess.SubprocessError):
        output = ""
    found = re.search(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})\S*", output)
    if found is None:
        return Finding("dsh", "fail", f"`{program} --version` gives no version", f"Install dsh {TESTED_DSH} anew.")
    detail = f"version {found[0]} at {program}"
    release = tuple(map(int, found.groups()))
    if release < min(SUPPORTED):
        return Finding("dsh", "fail", f"{detail} is older than the bridge supports", f"Upgrade dsh to {TESTED_DSH}.")
    if release not in SUPPORTED:
        remedy = "Watch for the bridge's warning in dsh: it reports events that have changed."
        return Finding("dsh", "warn", f"{detail}; the bridge is tested with {tested}", remedy)
    return Finding("dsh", "ok", detail)


def check_spool(home: DshHome) -> Iterator[Finding]:
    """Reports events that wait on disk for a daemon, if there are any."""
    files, size = spool_folder.waiting(home.spool)
    if files:
        detail = f"{size:,} bytes of events wait in {home.spool}, so the ledger and the caps may be short"
        yield Finding("spool", "warn", detail, "They are sent once a daemon is running.")


def check_plugins(home: DshHome) -> Iterator[Finding]:
    """Checks that dsh loads none of the plugins that the sidecar replaces."""
    faults = Faults()
    leftovers = installed_plugins(home.path, faults)
    for plugin in leftovers:
        detail = f"{plugin.name} is still installed, and would act twice"
        yield Finding("plugins", "fail", detail, f"To remove it, {plugin.remedy}.")
    if unread := faults.lines():
        yield Finding("plugins", "warn", "\n".join(unread), "Correct that, so that its plugins can be checked.")
    elif not leftovers:
        yield Finding("plugins", "ok", "none that would act twice")
