"""Locates the settings file and the data folder, and reads and writes private files."""

import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from sidecar.errors import SidecarError

APP = "dsh-sidecar"
DIGEST_KEY = "digest-key"
DATA_NAMES = (
    *("sidecar.db", "sidecar.db[-.]*", "broker-password", DIGEST_KEY, "gateway", "spool"),
    *("daemon.lock", "jobs.lock", "jobs-daemon.log", "stuck-policy", "log-homes.json", f"settings-{'?' * 12}.json"),
    *(f"checkpoints/{'[0-9a-f]' * 16}*", f"sessions/{'[0-9a-f]' * 32}", "sessions/pruned"),
)
"""Globs for all that the sidecar keeps in its data folder. A harness or a user may have folders of the same names."""


@dataclass(frozen=True)
class Paths:
    settings: Path
    data: Path
    named: bool = False
    """The settings file was named with `--config`, so it has to exist."""

    @property
    def store(self) -> Path:
        return self.data / "sidecar.db"

    @property
    def password(self) -> Path:
        return self.data / "broker-password"


def locate(config: Path | None = None) -> Paths:
    if home := os.environ.get("SIDECAR_HOME"):
        folder = data = Path(home).expanduser().absolute()
    else:
        folder, data = platformdirs.user_config_path(APP), platformdirs.user_data_path(APP)
    return Paths(config.absolute() if config else folder / "sidecar.toml", data, named=config is not None)


def own_data(paths: Paths) -> list[Path]:
    """Lists the sidecar's entries in its data folder. Where the settings share it, so may other files of the user's."""
    patterns = DATA_NAMES if paths.data in (locate().settings.parent, paths.settings.parent) else ("*",)
    return sorted({entry for pattern in patterns for entry in paths.data.glob(pattern)})


def write_atomically(path: Path, content: bytes, *, mode: int = 0o600, replace: bool = True) -> None:
    """Writes a file so that readers see all of it or none. Without `replace`, an old one raises FileExistsError."""
    path = path.resolve()  # a link into someone's dotfiles stays a link
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(handle)
        Path(name).chmod(mode)
        (os.replace if replace else os.link)(name, path)
    finally:
        Path(name).unlink(missing_ok=True)


def read_secret(file: Path) -> str:
    try:
        secret = file.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise SidecarError(f"{file}: cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SidecarError(f"{file}: not UTF-8 text; save it as UTF-8") from None
    if not secret:
        raise SidecarError(f"{file}: the file is empty")
    return secret


def lay_digest_key(folder: Path) -> None:
    """Copies this host's key for digests into a bridge's folder. The first use makes the key, in the data folder."""
    file = locate().data / DIGEST_KEY
    if not file.exists():
        with suppress(FileExistsError):
            write_atomically(file, os.urandom(32).hex().encode(), replace=False)
    write_atomically(folder / DIGEST_KEY, read_secret(file).encode())
