"""Writes and controls the user service that runs the daemon: a systemd unit on Linux, a launchd agent on macOS."""

import os
import plistlib
import re
import shlex
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from sidecar.bus.login import PASSWORD_VARIABLE
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES
from sidecar.paths import Paths
from sidecar.settings.reader import URL_VARIABLE
from sidecar.store.address import PASSWORD_VARIABLE as STORE_PASSWORD_VARIABLE

TEMPLATES = Path(__file__).parent
CONTROL_S = 60
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
CARRIED_VARIABLES = [
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "TZ",
    URL_VARIABLE,
    "PGSSLMODE",
    "PGSSLROOTCERT",
    *PROXY_VARIABLES,
]
CARRIED_VARIABLES += [name.upper() for name in PROXY_VARIABLES]
CARRIED_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PGSSLCERT", "PGSSLKEY", "PGPASSFILE")
CARRIED_LISTS = ("PATH", "SSL_CERT_DIR")
UNIT = "dsh-sidecar.service"
LABEL = "dsh-sidecar"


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
    if os.environ.get(STORE_PASSWORD_VARIABLE):
        raise SidecarError(
            f"a service file is no place for {STORE_PASSWORD_VARIABLE}; unset it, and use [store] password_file"
        )
    environment = _carried_variables()
    if os.environ.get("SIDECAR_HOME"):
        environment["SIDECAR_HOME"] = str(paths.data)
    # Without -P, a folder named `sidecar` or `policies` in the user's home would be imported in place of ours.
    command = [sys.executable, "-P", "-m", "sidecar", "run"]
    if paths.named:
        command += ["--config", str(paths.settings)]
    for name, text in (*((repr(word), word) for word in command), *environment.items()):
        if any(c < " " or c == "\x7f" or "\ud800" <= c <= "\udfff" for c in text):
            raise SidecarError(f"a service file cannot hold {name}: it has a control character or is not UTF-8")
    return Launch(command, environment)


def _carried_variables() -> dict[str, str]:
    """Returns what the daemon needs of this shell to find git, the harnesses' logs, a proxy and the trusted CAs.

    A service starts in another folder, so a relative file is made absolute, and a list loses its relative entries.
    """
    homes = [harness().log_reader().variable for harness in HARNESSES.values()]
    carried = {name: os.environ.get(name, "") for name in CARRIED_VARIABLES}
    for name in (*CARRIED_FILES, *homes):
        if value := os.environ.get(name, "").strip():
            carried[name] = str(Path(value).expanduser().absolute())
    for name in CARRIED_LISTS:
        carried[name] = os.pathsep.join(filter(os.path.isabs, os.environ.get(name, "").split(os.pathsep)))
    return {name: value for name, value in carried.items() if value}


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


class Systemd(ServiceManager):
    program = ("systemctl", "--user")
    log_command = "journalctl --user -u dsh-sidecar"

    def __init__(self) -> None:
        self.file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user", UNIT)

    def render(self, launch: Launch) -> bytes:
        # systemd refuses a program whose path holds a quote or a backslash, but takes any argument.
        words = ["/bin/sh", "-c", 'exec "$0" "$@"', *launch.command]
        lines = [f"Environment={_quote(f'{name}={value}')}" for name, value in launch.environment.items()]
        lines.append(f"ExecStart={' '.join(_quote(word.replace('$', '$$')) for word in words)}")
        template = (TEMPLATES / UNIT).read_text(encoding="utf-8")
        return re.sub(r"(?m)^ExecStart=.*", lambda _: "\n".join(lines), template).encode()

    def start(self) -> None:
        self.control("daemon-reload")
        self.control("enable", UNIT)
        self.control("restart", UNIT)

    def remove(self) -> None:
        self.control("disable", "--now", UNIT)
        self.file.unlink()
        self.control("daemon-reload")

    def running(self) -> bool:
        try:
            state = self.control("show", "--property=ActiveState", "--value", UNIT).stdout
        except SidecarError as error:
            raise SidecarError(
                f"{error}. This shell has no systemd user session: log in directly (not by su), or use `sidecar run`."
            ) from None
        return state.strip() in ("active", "reloading")


def _quote(text: str) -> str:
    """Quotes one word of a unit file, as in systemd.syntax(7). `%` begins a specifier, inside quotes too."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("%", "%%") + '"'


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
