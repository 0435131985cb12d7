"""The base class of the systemd and launchd services, and the command line by which they start the daemon."""

import os
import subprocess
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from sidecar.bus.login import PASSWORD_VARIABLE
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.settings.reader import URL_VARIABLE

TEMPLATES = Path(__file__).parent
CONTROL_S = 60
CARRIED_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "TZ", URL_VARIABLE)


@dataclass(frozen=True)
class Launch:
    """The command and the variables with which a service starts the daemon."""

    command: list[str]
    environment: dict[str, str]


def launch_for(paths: Paths) -> Launch:
    """Returns the launch that equals `sidecar run` in this shell, whose variables a service does not inherit."""
    if os.environ.get(PASSWORD_VARIABLE):
        raise SidecarError(
            f"a service file is no place for {PASSWORD_VARIABLE}; unset it, and use [broker] password_file"
        )
    environment = {name: value for name in CARRIED_VARIABLES if (value := os.environ.get(name))}
    if os.environ.get("SIDECAR_HOME"):
        environment["SIDECAR_HOME"] = str(paths.data)
    # Without -P, a folder named `sidecar` or `policies` in the user's home would be imported in place of ours.
    command = [sys.executable, "-P", "-m", "sidecar", "run"]
    if paths.named:
        command += ["--config", str(paths.settings)]
    for text in command + list(environment.values()):
        if any(c < " " or c == "\x7f" or "\ud800" <= c <= "\udfff" for c in text):
            raise SidecarError(f"a service file cannot hold {text!r}: it has a control character or is not UTF-8")
    return Launch(command, environment)


class ServiceManager(ABC):
    """The system's program that keeps the daemon running: systemd or launchd."""

    program: tuple[str, ...]
    file: Path
    log_command: str
    """The command that shows the daemon's log."""

    @abstractmethod
    def render(self, launch: Launch) -> bytes:
        """Returns the content of `file`."""

    @abstractmethod
    def start(self) -> None:
        """Starts the daemon anew from `file`, now and at every login."""

    @abstractmethod
    def remove(self) -> None:
        """Stops the daemon, and deletes `file`."""

    @abstractmethod
    def running(self) -> bool:
        """Tells whether the service is running."""

    def control(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Runs the manager's program. With `check`, a failure raises SidecarError."""
        command = [*self.program, *arguments]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=CONTROL_S)
        except subprocess.TimeoutExpired:
            raise SidecarError(f"`{' '.join(command)}` did not end within {CONTROL_S} seconds") from None
        if check and done.returncode:
            raise SidecarError(f"`{' '.join(command)}` failed: {' '.join(done.stderr.split()) or done.returncode}")
        return done
