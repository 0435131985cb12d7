"""Locates the gateway's socket, and the folder of files that one harness's hooks share with the gateway."""

import os
import socket
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from sidecar.bus.login import InstalledLogin, Login
from sidecar.errors import SidecarError
from sidecar.paths import Paths, lay_digest_key, locate, write_atomically
from sidecar.protocol import wire

MAX_SOCKET_BYTES = 103
"""The longest path of a Unix socket on macOS. Linux allows 107."""
ANSWER_S = 5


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


def lay_recorder_command(folder: Path) -> None:
    """Writes into a bridge's folder the command that takes checkpoints where no gateway does."""
    # With -E and -P, neither the harness's environment nor its workspace decides what is imported.
    command = [sys.executable, "-E", "-P", "-m", "sidecar.host.workspace.recorder", str(locate().data)]
    write_atomically(folder / "recorder.json", msgspec.json.encode({"command": command}))


class _JoinMark(msgspec.Struct):
    joined: bool = False


@dataclass(frozen=True)
class HookFolder:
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
    def pause_file(self) -> Path:
        """During a pause: its end, and those of the settings that it changes."""
        return self.path / "pause.json"

    @property
    def missed(self) -> Path:
        """What the hooks could not deliver. `missed.py` describes its files."""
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
        """Marks a folder that is there only to send what a job has left. Its harness is not installed."""
        return self.path / "visitor"

    def set_up(self, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> None:
        socket_in(self.path.parent)
        for folder in (self.path.parent.parent, self.path.parent, self.path, self.missed, self.sessions):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.visitor_file.unlink(missing_ok=True)
        lay_digest_key(self.path)
        lay_recorder_command(self.path)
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
