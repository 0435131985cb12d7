"""What the harnesses that are guarded through the gateway share: a folder each beside its socket, and their checks."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from sidecar.bus.login import InstalledLogin, Login
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.harness import Harness
from sidecar.host.gateway.hook_folder import HookFolder, gateway_answers, gateway_folder, socket_in
from sidecar.paths import locate

VERSION_S = 20


class Hooked(Harness):
    """A harness whose hooks call the gateway. Its login stays in the sidecar's data folder, outside its own."""

    through_gateway = True
    tested: str
    """The version that the tests run."""
    oldest: str

    @cached_property
    def hook_folder(self) -> HookFolder:
        return HookFolder(gateway_folder(locate()) / self.traits.name)

    @property
    def reinstall(self) -> str:
        return f"Run `sidecar install --harness {self.traits.name}`, then restart {self.title}."

    def installed_login(self) -> InstalledLogin | None:
        return None if self.hook_folder.visitor_file.exists() else self.hook_folder.login()

    def spool_folder(self) -> Path:
        return self.hook_folder.spool

    def check_hook_folder(self, expected: Login | None) -> Finding | None:
        """A failure, or None."""
        installed = self.hook_folder.login()
        if installed is None or self.hook_folder.settings() is None:
            return Finding(
                "bridge", "fail", f"its files in {self.hook_folder.path} are missing or damaged", self.reinstall
            )
        if expected and installed.login != expected:
            detail = f"its login for {installed.login.url} is not the one in the settings"
            return Finding("bridge", "fail", detail, self.reinstall)
        return None

    def warnings(self, effect: str, obstacles: Iterable[Finding | None]) -> list[str]:
        """Returns a line for each reason why the bridge that was just installed will not work."""
        failures = (each for each in (*obstacles, self.check_version()) if each and each.status == "fail")
        return [f"{effect}, so {self.title} is unguarded: {each.detail}. {each.remedy}" for each in failures]

    def check_program(self) -> Iterator[Finding]:
        yield self.check_version()
        folder = self.hook_folder.path.parent
        if gateway_answers(folder):
            yield Finding("gateway", "ok", f"it answers on {socket_in(folder)}")
        else:
            remedy = "Start it with `sidecar run`, or for good with `sidecar service install`."
            yield Finding("gateway", "fail", f"nothing answers in {folder}, so {self.title} is unguarded", remedy)

    def version_text(self, program: str) -> str:
        """Returns a text that holds the program's version, or an empty one."""
        try:
            quiet = subprocess.DEVNULL
            printed = subprocess.check_output([program, "--version"], stdin=quiet, stderr=quiet, timeout=VERSION_S)
        except (OSError, subprocess.SubprocessError):
            return ""
        return printed.decode(errors="replace")

    def check_version(self) -> Finding:
        name, program = self.traits.name, shutil.which(self.program)
        if program is None:
            remedy = f"Put it on PATH, or see for yourself that the one you use is {self.oldest} or later."
            return Finding(name, "warn", f"no `{self.program}` is on PATH, so its version is unknown", remedy)
        found = re.search(r"\d{1,9}\.\d{1,9}\.\d{1,9}", self.version_text(program))
        if found is None:
            return Finding(name, "fail", f"`{program} --version` gives no version", f"Install {self.title} anew.")
        detail = f"version {found[0]} at {program}"
        if _numbers(found[0]) < _numbers(self.oldest):
            return Finding(name, "fail", f"{detail} is too old to be guarded", f"Upgrade it to {self.oldest} or later.")
        if found[0] != self.tested:
            remedy = "After a turn, see that `sidecar turns` lists it."
            return Finding(name, "warn", f"{detail}; the sidecar is tested with {self.tested}", remedy)
        return Finding(name, "ok", detail)


def home_from(variable: str, usual: str) -> Path:
    """Returns the folder that a variable names, with its links resolved, or else the usual one in the user's home."""
    given = os.environ.get(variable, "").strip()
    return Path(given).expanduser().resolve() if given else Path.home() / usual


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
