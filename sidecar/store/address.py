"""Reads a PostgreSQL store's URL and password from the settings. It does not import the driver."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from sidecar.errors import SidecarError
from sidecar.paths import Paths, read_secret
from sidecar.settings.schema import Core

PASSWORD_VARIABLE = "SIDECAR_STORE_PASSWORD"


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    prefix: str
    password: str | None = field(default=None, repr=False)

    @property
    def location(self) -> str:
        return location_of(self.url)


def location_of(url: str) -> str:
    """Returns the URL without its options, and without a password that was wrongly put in it."""
    scheme, _, rest = url.partition("://")
    login, at, place = rest.partition("?")[0].rpartition("@")
    return f"{scheme}://{login.partition(':')[0]}{at}{place}"


def address_for(settings: Core, paths: Paths) -> Address:
    """Returns the address that the settings give. A relative `password_file` is beside the settings file."""
    url, file = settings.store.url, settings.store.password_file
    place, _, options = url.partition("?")
    if location_of(url) != place or any(unquote(option).startswith("password=") for option in options.split("&")):
        raise SidecarError(f"[store] url holds a password; move it to [store] password_file or {PASSWORD_VARIABLE}")
    if not find_spec("psycopg"):
        raise SidecarError("[store] url needs PostgreSQL's driver; install it: pip install 'dsh-sidecar[postgres]'")
    password = os.environ.get(PASSWORD_VARIABLE) or None
    if password is None and file:
        password = read_secret(paths.settings.parent / Path(file).expanduser())
    return Address(url, settings.broker.prefix, password)
