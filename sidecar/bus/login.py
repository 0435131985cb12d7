"""Which broker to use, and how to log in to it."""

import os
import secrets
import ssl
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from sidecar.errors import SidecarError
from sidecar.paths import Paths, write_atomically
from sidecar.paths import read_secret as read_secret
from sidecar.settings.schema import Broker

LOOPBACK = "127.0.0.1"
PASSWORD_VARIABLE = "SIDECAR_BROKER_PASSWORD"


def _system_ca_paths() -> tuple[str, ...]:
    paths = ssl.get_default_verify_paths()
    return tuple(path for path in (paths.cafile, paths.capath) if path)


@dataclass(frozen=True)
class Login:
    url: str
    """One address, or those of a cluster's nodes with commas between them."""
    username: str
    password: str | None = field(repr=False)
    prefix: str
    ca: str = ""
    """Certificates in PEM form. Without them, TLS trusts the system's."""
    ca_paths: tuple[str, ...] = field(default_factory=_system_ca_paths, compare=False, repr=False)
    """The file and the folder that hold the system's. An installed bridge reads the same ones as `doctor`."""

    @property
    def urls(self) -> tuple[str, ...]:
        return tuple(url.strip() for url in self.url.split(","))

    def each(self) -> list["Login"]:
        """A login for each address."""
        return [replace(self, url=url) for url in self.urls]

    @property
    def tls(self) -> bool:
        return self.url.startswith("mqtts:")

    @property
    def address(self) -> tuple[str, int]:
        try:
            url = urlsplit(self.urls[0])
            return url.hostname or "", url.port or (8883 if self.tls else 1883)
        except ValueError as error:
            raise SidecarError(f"{self.url} is not a broker's URL: {error}") from None


def login_for(broker: Broker, paths: Paths) -> Login:
    """The login that the settings give. It creates the embedded broker's password if there is none yet."""
    password = os.environ.get(PASSWORD_VARIABLE) or None
    if password is None and broker.password_file:
        password = read_secret(paths.settings.parent / Path(broker.password_file).expanduser())
    if password is None and not broker.url:
        password = generated_password(paths.password)
    ca = read_secret(paths.settings.parent / Path(broker.ca_file).expanduser()) if broker.ca_file else ""
    url = broker.url if isinstance(broker.url, str) else ",".join(broker.url)
    return Login(url or f"mqtt://{LOOPBACK}:{broker.port}", broker.username, password, broker.prefix, ca)


def read_login(file: Path) -> Login | None:
    """The login in a `bridge.json`, if there is a sound one."""
    try:
        return msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=Login)
    except (OSError, ValueError):
        return None


def generated_password(file: Path) -> str:
    if not file.exists():
        with suppress(FileExistsError):  # `install` and `run` may start together; the first one's stands
            write_atomically(file, f"{secrets.token_hex(24)}\n".encode(), replace=False)
    return read_secret(file)


class InstalledLogin(NamedTuple):
    """The login with which an installed bridge reaches the broker."""

    login: Login
    joined: bool
    """It was given with `sidecar install --url`, and does not come from this machine's settings."""
