"""Writes and controls the daemon's launchd service, on macOS."""

import os
import plistlib
import shlex
import time
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.os_service.manager import CONTROL_S, TEMPLATES, Launch, ServiceManager

LABEL = "dsh-sidecar"


class Launchd(ServiceManager):
    program = ("launchctl",)

    def __init__(self) -> None:
        self.file = Path.home() / f"Library/LaunchAgents/{LABEL}.plist"
        self._log = Path.home() / f"Library/Logs/{LABEL}.log"
        self.log_command = f"tail {shlex.quote(str(self._log))}"
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{LABEL}"

    def render(self, launch: Launch) -> bytes:
        job = plistlib.loads((TEMPLATES / self.file.name).read_bytes())
        job |= {"ProgramArguments": launch.command, "EnvironmentVariables": launch.environment}
        return plistlib.dumps(job | dict.fromkeys(("StandardOutPath", "StandardErrorPath"), str(self._log)))

    def start(self) -> None:
        self._log.parent.mkdir(parents=True, exist_ok=True)
        self._unload()
        self.control("enable", self._target)
        self.control("bootstrap", self._domain, str(self.file))

    def remove(self) -> None:
        self._unload()
        self.file.unlink()

    def running(self) -> bool:
        return "state = running" in self.control("print", self._target, check=False).stdout

    def _unload(self) -> None:
        """Stops the daemon and waits for it: `bootout` can return early, and `bootstrap` fails until it has gone."""
        self.control("bootout", self._target, check=False)
        deadline = time.monotonic() + CONTROL_S
        while not self.control("print", self._target, check=False).returncode:
            if time.monotonic() > deadline:
                raise SidecarError(f"launchd did not unload the service; try `launchctl bootout {self._target}`")
            time.sleep(0.1)
