"""Writes and controls the daemon's systemd user service, on Linux."""

import os
import re
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.os_service.manager import TEMPLATES, Launch, ServiceManager

UNIT = "dsh-sidecar.service"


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
