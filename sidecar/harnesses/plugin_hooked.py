"""What the harnesses that load our JavaScript share: copying it into their folder of plugins, and checking the copy."""

import json
import shutil
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.hooked import Hooked
from sidecar.host.gateway.hook_folder import HookFolder, socket_in
from sidecar.paths import write_atomically
from sidecar.protocol import wire

if TYPE_CHECKING:
    from sidecar.host.gateway.adapter import AdapterFactory

NAME = "dsh-sidecar"
JS_CLIENT = Path(__file__).parents[1] / "host" / "clients" / "js"
"""The gateway's client. It is copied beside the harness's own modules."""


class PluginHooked(Hooked):
    """A harness that loads plugins from a folder by itself. Ours is `NAME` there, and perhaps a loader, `NAME.js`."""

    noun = "plugin"
    variable: str
    """The variable that moves its home."""

    @property
    @abstractmethod
    def plugins(self) -> Path:
        """The folder from which it loads plugins."""

    @abstractmethod
    def plugin_files(self, hook_folder: HookFolder) -> dict[str, bytes]:
        """Returns our files, by their paths in that folder, in the order in which to write them."""

    @abstractmethod
    def obstacles(self) -> Iterable[Finding]:
        """Returns a failure for each setting that keeps the installed plugin from loading."""

    def install(self, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> list[str]:
        socket_in(self.hook_folder.path.parent)  # a path that is too long stops the install before any change
        try:
            self._write_plugin(self.plugins, self.hook_folder)
        except OSError as error:
            raise SidecarError(f"{self.plugins}: cannot write the {self.noun} there: {error.strerror}") from None
        self.hook_folder.set_up(login, settings, joined=joined)
        write_atomically(self._places_file, json.dumps(list(map(str, self._places()))).encode())
        done = f"Installed the {self.noun} in {self.plugins / NAME}. Restart any {self.title} that is running."
        return [done, *self.warnings(f"The {self.noun} cannot load", self.obstacles())]

    def uninstall(self) -> list[str]:
        """Removes every copy of the plugin, since they share one login."""
        homes = [str(plugins.parent) for plugins in self._places() if _remove_plugin(plugins)]
        for file in (self.hook_folder.login_file, self._places_file):
            file.unlink(missing_ok=True)
        if not homes:
            return [f"The {self.noun} is not installed in {self.home}."]
        return [f"Removed the {self.noun} from {' and '.join(homes)}. Restart any {self.title} that is running."]

    def lay_job_plugin(self, folder: Path, login: Login, settings: wire.BridgeSettings) -> Path:
        """Writes a plugin that calls the job's gateway, and returns the folder of plugins that it is in."""
        hook_folder, plugins = HookFolder(folder / self.traits.name), folder / f"{self.traits.name}-plugins"
        hook_folder.set_up(login, settings, joined=False)
        self._write_plugin(plugins, hook_folder)
        return plugins

    def check_bridge(self, expected: Login | None) -> Finding:
        place, files = self.plugins / NAME, self.plugin_files(self.hook_folder)
        if not any(place.glob("*")):
            remedy = f"{self.reinstall} For another folder, set {self.variable}."
            return Finding("bridge", "fail", f"the {self.noun} is not in {place}", remedy)
        if not all(_holds(self.plugins / name, content) for name, content in files.items()):
            detail = f"the {self.noun} differs from the one that this command ships"
            return Finding("bridge", "fail", detail, self.reinstall)
        fault = self.check_hook_folder(expected) or next(iter(self.obstacles()), None)
        return fault or Finding("bridge", "ok", f"the {self.noun} in {place}")

    def adapter(self) -> "AdapterFactory":
        from sidecar.host.gateway.relay import Relay

        return partial(Relay, self.traits)

    @property
    def _places_file(self) -> Path:
        """Lists the folders that have the plugin, since the harness's variable may differ when it is removed."""
        return self.hook_folder.path / "plugin-folders.json"

    def _places(self) -> list[Path]:
        noted: list[str] = []
        with suppress(OSError, ValueError):
            noted = [str(place) for place in json.loads(self._places_file.read_bytes())]
        return list(dict.fromkeys([self.plugins, *map(Path, noted)]))

    def _write_plugin(self, plugins: Path, hook_folder: HookFolder) -> None:
        files = {plugins / name: content for name, content in self.plugin_files(hook_folder).items()}
        for file, content in files.items():
            if not _holds(file, content):  # a write may have each running harness reload the plugin
                write_atomically(file, content)
        for outdated in set((plugins / NAME).rglob("*.js")) - set(files):
            outdated.unlink()


def modules_in(*folders: Path) -> dict[str, bytes]:
    """Returns the client's modules and those in the folders, by name."""
    return {file.name: file.read_bytes() for folder in (JS_CLIENT, *folders) for file in folder.glob("*.js")}


def _holds(file: Path, content: bytes) -> bool:
    try:
        return file.read_bytes() == content
    except OSError:
        return False


def _remove_plugin(plugins: Path) -> bool:
    """Returns whether it was there."""
    loader, folder = plugins / f"{NAME}.js", plugins / NAME
    was_there = loader.exists() or folder.is_dir()
    loader.unlink(missing_ok=True)
    if folder.is_dir():
        shutil.rmtree(folder)
    if was_there:
        with suppress(OSError):  # it holds other plugins
            plugins.rmdir()
    return was_there
