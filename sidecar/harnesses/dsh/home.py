"""The bridge's files in a dsh home: its code, its login, its cold-start settings, and its row in the patch."""

import errno
import os
import shutil
import stat
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from sidecar.bus.login import InstalledLogin, Login
from sidecar.errors import SidecarError
from sidecar.harnesses.dsh import patch
from sidecar.host.gateway.hook_folder import gateway_folder, lay_recorder_command
from sidecar.paths import lay_digest_key, locate, write_atomically
from sidecar.protocol import wire

BUNDLE = Path(__file__).parents[2] / "_bridge"
CODE = ("index.js", "client.js", "package.json", "web.patch.yml")
MAX_PATCH_BYTES = 1 << 20

R = TypeVar("R")


class _JoinMark(msgspec.Struct):
    """What `bridge.json` holds besides the login."""

    joined: bool = False


def dsh_home() -> Path:
    return Path(os.environ.get("DSH_HOME", "").strip() or "~/.dsh").expanduser().absolute()


def lay_bridge(folder: Path, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> None:
    """Writes the bridge's code, login and settings, and leaves whatever else the folder holds."""
    if not all((BUNDLE / name).is_file() for name in CODE):
        raise SidecarError("this copy of dsh-sidecar has no bridge bundle; in a checkout, `make run` builds it")
    for name in CODE:
        write_atomically(folder / name, (BUNDLE / name).read_bytes())
    lay_digest_key(folder)
    lay_recorder_command(folder)
    write_atomically(folder / "gateway.json", msgspec.json.encode({"socket": str(gateway_folder(locate()) / "socket")}))
    write_atomically(folder / "bridge.json", msgspec.json.encode(asdict(login) | {"joined": joined}))
    write_atomically(folder / "settings.json", msgspec.json.encode(settings))


@dataclass(frozen=True)
class DshHome:
    """The folder in which dsh keeps its profiles, patch and logs."""

    path: Path

    @property
    def folder(self) -> Path:
        return self.path / "sidecar"

    @property
    def spool(self) -> Path:
        return self.folder / "spool"

    @property
    def patch_file(self) -> Path:
        return self.path / "cordis.patch.yml"

    @property
    def _patch_is_theirs(self) -> Path:
        """Marks that the patch file was there before the bridge, so that it stays even if it is left empty."""
        return self.folder / "keep-patch"

    def install(self, login: Login, settings: wire.BridgeSettings, *, joined: bool = False) -> None:
        """Writes the bridge's files and its row. `joined` marks a login that came from `--url`."""
        patched = self.read_patch(patch.with_row)  # a patch that cannot be read stops the install before any change
        lay_bridge(self.folder, login, settings, joined=joined)
        if self.patch_file.exists() and not self.read_patch(patch.has_row):
            self._patch_is_theirs.touch()
        try:
            self._write_patch(patched)
        except OSError as error:
            raise SidecarError(
                f"{self.patch_file} cannot be written ({error.strerror}), so dsh is not guarded yet. "
                f"The bridge is ready in {self.folder}. To load it, add this row to that file's list yourself, "
                f"then restart dsh:\n- {patch.ENTRY}"
            ) from None

    def uninstall(self) -> bool:
        """Removes the bridge's files and its row. False if there was nothing to remove."""
        listed, present = self.read_patch(patch.has_row), self.folder.is_dir()
        if listed:
            text = self.read_patch(patch.without_row)
            try:
                self._write_patch(text)
            except OSError as error:
                raise SidecarError(
                    f"{self.patch_file} cannot be written ({error.strerror}), so nothing was removed. "
                    f"Take the row with the id {patch.ROW_ID} out of it yourself, then run `sidecar uninstall` again."
                ) from None
            if text.strip() == "[]" and not (self.patch_file.is_symlink() or self._patch_is_theirs.exists()):
                self.patch_file.unlink()
        if present:
            shutil.rmtree(self.folder)
        return listed or present

    def login(self) -> InstalledLogin | None:
        """The installed bridge's login, and whether it was joined with `--url`."""
        file = self.folder / "bridge.json"
        try:
            content = file.read_bytes()
            login = msgspec.json.decode(content, type=Login)
            return InstalledLogin(login, msgspec.json.decode(content, type=_JoinMark).joined)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def read_patch(self, read: Callable[[str], R]) -> R:
        """Applies one of `patch`'s functions, and names the file in its errors."""
        file = self.patch_file
        try:
            if file.exists() and file.stat().st_size > MAX_PATCH_BYTES:
                raise SidecarError("longer than the limit of 1 MiB")
            return read(file.read_bytes().decode() if file.exists() else "")
        except UnicodeDecodeError:
            raise SidecarError(f"{file}: not UTF-8 text; save it as UTF-8. It was left as it is.") from None
        except SidecarError as error:
            raise SidecarError(f"{file}: {error}. It was left as it is.") from None

    def _write_patch(self, text: str) -> None:
        file = self.patch_file
        if not file.exists():
            write_atomically(file, text.encode())
        elif file.read_bytes() != text.encode():
            mode = file.stat().st_mode & 0o777
            if not mode & stat.S_IWUSR:  # a rename would replace it all the same
                raise PermissionError(errno.EACCES, "it is read-only")
            write_atomically(file, text.encode(), mode=mode)
