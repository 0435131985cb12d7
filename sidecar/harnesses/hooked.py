"""What the harnesses that are guarded through the gateway share: a folder each beside its socket, and their checks."""

import os
import re
import shutil
import socket
import subprocess
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.harness import Harness, InstalledLogin
from sidecar.paths import Paths, locate, write_atomically
from sidecar.protocol import wire

MAX_SOCKET_BYTES = 103
"""The longest path of a Unix socket on macOS. Linux allows 107."""
ANSWER_S = 5
VERSION_S = 20


def gateway_folder(paths: Paths) -> Path:
    return paths.data / "gateway"


def socket_in(folder: Path) -> Path:
    path = folder / "socket"
    if len(os.fsencode(path)) > MAX_SOCKET_BYTES:
        raise SidecarError(f"{path} is too long for a socket ({MAX_SOCKET_BYTES} bytes); set a shorter SIDECAR_HOME")
    return path


def gateway_answers(folder: Path) -> bool:
    try:
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(ANSWER_S)
            channel.connect(str(socket_in(folder)))
            channel.sendall(b"GET /ping HTTP/1.0\r\n\r\n")
            return b" 200 " in channel.recv(64)
    except (OSError, SidecarError):
        return False


class _JoinMark(msgspec.Struct):
    joined: bool = False


@dataclass(frozen=True)
class Desk:
    """One harness's folder in the gateway's, which its hooks and the gateway both use."""

    path: Path

    @property
    def login_file(self) -> Path:
        return self.path / "bridge.json"

    @property
    def settings_file(self) -> Path:
        """What the hooks go by, also while nobody answers them."""
        return self.path / "settings.json"

    @property
    def projects_file(self) -> Path:
        """By workspace, those of the settings that an override changes."""
        return self.path / "projects.json"

    @property
    def missed(self) -> Path:
        """What the hooks could not deliver, in files whose names sort by time."""
        return self.path / "missed"

    @property
    def sessions(self) -> Path:
        """A file for each session, which says how far it has come."""
        return self.path / "sessions"

    @property
    def spool(self) -> Path:
        return self.path / "spool"

    @property
    def visitor_file(self) -> Path:
        """Marks a desk that is there only to send what a job has left. Its harness is not installed."""
        return self.path / "visitor"

    def set_up(self, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> None:
        socket_in(self.path.parent)
        for folder in (self.path.parent.parent, self.path.parent, self.path, self.missed, self.sessions):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.visitor_file.unlink(missing_ok=True)
        write_atomically(self.settings_file, msgspec.json.encode(settings))
        write_atomically(self.login_file, msgspec.json.encode(asdict(login) | {"joined": joined}))

    def login(self) -> InstalledLogin | None:
        try:
            content = self.login_file.read_bytes()
            login = msgspec.json.decode(content, type=Login)
            return InstalledLogin(login, msgspec.json.decode(content, type=_JoinMark).joined)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def settings(self) -> wire.BridgeSettings | None:
        try:
            return msgspec.json.decode(self.settings_file.read_bytes(), type=wire.BridgeSettings)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None


class Hooked(Harness):
    """A harness whose hooks call the gateway. Its login stays in the sidecar's data folder, outside its own."""

    through_gateway = True
    tested: str
    """The version that the tests run."""
    oldest: str

    @cached_property
    def desk(self) -> Desk:
        return Desk(gateway_folder(locate()) / self.traits.name)

    @property
    @abstractmethod
    def home(self) -> Path:
        """The folder in which the harness keeps its settings and logs."""

    @property
    def reinstall(self) -> str:
        return f"Run `sidecar install --harness {self.traits.name}`, then restart {self.title}."

    def is_present(self) -> bool:
        return self.home.is_dir()

    def installed_login(self) -> InstalledLogin | None:
        return None if self.desk.visitor_file.exists() else self.desk.login()

    def spool_folder(self) -> Path:
        return self.desk.spool

    def check_desk(self, expected: Login | None) -> Finding | None:
        """A failure, or None."""
        installed = self.desk.login()
        if installed is None or self.desk.settings() is None:
            return Finding("bridge", "fail", f"its files in {self.desk.path} are missing or damaged", self.reinstall)
        if expected and installed.login != expected:
            detail = f"its login for {installed.login.url} is not the one in the settings"
            return Finding("bridge", "fail", detail, self.reinstall)
        return None

    def check_program(self) -> Iterator[Finding]:
        yield self.check_version()
        folder = self.desk.path.parent
        if gateway_answers(folder):
            yield Finding("gateway", "ok", f"it answers on {socket_in(folder)}")
        else:
            remedy = "Start it with `sidecar run`, or for good with `sidecar service install`."
            yield Finding("gateway", "fail", f"nothing answers in {folder}, so {self.title} is unguarded", remedy)

    def check_version(self) -> Finding:
        name, program = self.traits.name, shutil.which(self.program)
        if program is None:
            remedy = f"Put it on PATH, or see for yourself that the one you use is {self.oldest} or later."
            return Finding(name, "warn", f"no `{self.program}` is on PATH, so its version is unknown", remedy)
        found = re.search(r"\d{1,9}\.\d{1,9}\.\d{1,9}", _output_of([program, "--version"]))
        if found is None:
            return Finding(name, "fail", f"`{program} --version` gives no version", f"Install {self.title} anew.")
        detail = f"version {found[0]} at {program}"
        if _numbers(found[0]) < _numbers(self.oldest):
            return Finding(name, "fail", f"{detail} is too old to be guarded", f"Upgrade it to {self.oldest} or later.")
        if found[0] != self.tested:
            remedy = "After a turn, see that `sidecar turns` lists it."
            return Finding(name, "warn", f"{detail}; the sidecar is tested with {self.tested}", remedy)
        return Finding(name, "ok", detail)


def _output_of(command: list[str]) -> str:
    try:
        quiet = subprocess.DEVNULL
        return subprocess.check_output(command, stdin=quiet, stderr=quiet, timeout=VERSION_S).decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        return ""


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
