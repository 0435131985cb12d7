"""opencode as a `Harness`. Its bridge is a plugin, in a folder from which opencode loads plugins by itself."""

import json
import os
import shutil
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.hooked import JS_CLIENT, Hooked, read_present
from sidecar.harnesses.log_reader import LogReader
from sidecar.harnesses.opencode.traits import TRAITS
from sidecar.host.gateway.hook_folder import HookFolder, socket_in
from sidecar.paths import write_atomically
from sidecar.protocol import wire

if TYPE_CHECKING:
    from sidecar.host.gateway.adapter import AdapterFactory

NAME = "dsh-sidecar"
SOURCES = (JS_CLIENT, JS_CLIENT.with_name("node"), Path(__file__).with_name("plugin"))
INLINE = "OPENCODE_CONFIG_CONTENT"
JOBS_FOLDER = "SIDECAR_OPENCODE_FOLDER"
"""Names the hook folder of a job's plugin. The installed plugin then stays idle."""
LOADER = """// Written by `sidecar install`, and removed by `sidecar uninstall`.
const FOLDER = {folder}
export async function DshSidecar(instance) {{
  if ((process.env.{variable} || FOLDER) !== FOLDER) return {{}}
  try {{
    return (await import('./{name}/plugin.js')).hooks(instance, FOLDER, {abilities})
  }} catch (error) {{
    console.error(`dsh-sidecar is not guarding: ${{error}}. Run \\`sidecar install --harness opencode\\`.`)
    return {{}}
  }}
}}
"""


class Opencode(Hooked):
    """The opencode whose settings are under `$XDG_CONFIG_HOME`, and whose database is under `$XDG_DATA_HOME`."""

    traits = TRAITS
    program = "opencode"
    tested = "1.19.5"
    oldest = "1.19.0"

    @property
    def home(self) -> Path:
        return _xdg("XDG_CONFIG_HOME", "~/.config") / "opencode"

    @property
    def _plugins(self) -> Path:
        return self.home / "plugins"

    @property
    def _places_file(self) -> Path:
        """Lists the folders that have the plugin, since `$XDG_CONFIG_HOME` may differ when it is removed."""
        return self.hook_folder.path / "plugin-folders.json"

    def _places(self) -> list[Path]:
        noted: list[str] = []
        with suppress(OSError, ValueError):
            noted = [str(place) for place in json.loads(self._places_file.read_bytes())]
        return list(dict.fromkeys([self._plugins, *map(Path, noted)]))

    def is_named(self, name: str) -> bool:
        return name in ("opencode", "opencode-ai")

    def install(self, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> list[str]:
        socket_in(self.hook_folder.path.parent)  # a path that is too long stops the install before any change
        try:
            _write_plugin(self._plugins, self.hook_folder)
        except OSError as error:
            raise SidecarError(f"{self._plugins}: cannot write the plugin there: {error.strerror}") from None
        self.hook_folder.set_up(login, settings, joined=joined)
        write_atomically(self._places_file, json.dumps(list(map(str, self._places()))).encode())
        return [f"Installed the plugin in {self._plugins}. Restart any opencode that is running."]

    def uninstall(self) -> list[str]:
        """Removes every copy of the plugin, since they share one login."""
        homes = [str(plugins.parent) for plugins in self._places() if _remove_plugin(plugins)]
        for file in (self.hook_folder.login_file, self._places_file):
            file.unlink(missing_ok=True)
        if not homes:
            return [f"The plugin is not installed in {self.home}."]
        return [f"Removed the plugin from {' and '.join(homes)}. Restart any opencode that is running."]

    def prepare_job(self, folder: Path, login: Login, settings: wire.BridgeSettings) -> dict[str, str]:
        hook_folder, plugins = HookFolder(folder / self.traits.name), folder / "opencode-plugins"
        hook_folder.set_up(login, settings, joined=False)
        _write_plugin(plugins, hook_folder)
        inline = _inline_config((plugins / f"{NAME}.js").as_uri())
        return {INLINE: inline, JOBS_FOLDER: str(hook_folder.path)} if inline else {}

    def guard_arguments(self, arguments: list[str], folder: Path) -> list[str]:
        flags = {word.partition("=")[0] for word in takewhile(lambda word: word != "--", arguments)}
        obstacles = sorted(flags & {"--pure", "--attach"}) + ["OPENCODE_PURE"] * _is_pure()
        obstacles += [] if _inline_config("") else [f"an {INLINE} that is not plain JSON"]
        if obstacles:
            raise SidecarError(f"opencode loads no plugin of a job with {obstacles[0]}, so no cap would hold.")
        return arguments

    def check_bridge(self, expected: Login | None) -> Finding:
        files = _files(self.hook_folder)
        found = read_present(self._plugins, files)
        if found.keys() <= {f"{NAME}.js"}:  # the loader alone is no plugin
            remedy = f"{self.reinstall} For another folder, set XDG_CONFIG_HOME."
            return Finding("bridge", "fail", f"the plugin is not in {self._plugins}", remedy)
        if found != files:
            return Finding("bridge", "fail", "the plugin differs from the one that this command ships", self.reinstall)
        if _is_pure():
            return Finding("bridge", "fail", "OPENCODE_PURE is set, so opencode loads no plugin", "Unset it.")
        return self.check_hook_folder(expected) or Finding("bridge", "ok", f"the plugin in {self._plugins}")

    def adapter(self) -> "AdapterFactory":
        from sidecar.host.gateway.relay import Relay

        return partial(Relay, TRAITS)

    def log_reader(self) -> LogReader:
        from sidecar.harnesses.opencode.history import OpencodeLogReader

        return OpencodeLogReader(_xdg("XDG_DATA_HOME", "~/.local/share"))


def _xdg(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or usual).expanduser().absolute()


def _is_pure() -> bool:
    return os.environ.get("OPENCODE_PURE", "").lower() in ("1", "true")


def _inline_config(plugin: str) -> str:
    """Returns the settings in the environment with one more plugin, or nothing if they cannot be read."""
    try:
        config = json.loads(os.environ.get(INLINE) or "{}")
        return json.dumps(config | {"plugin": [*config.get("plugin", ()), plugin]})
    except (ValueError, TypeError, AttributeError):
        return ""


def _files(hook_folder: HookFolder) -> dict[str, bytes]:
    """Returns the plugin's files, the loader last. opencode runs each file of its folder, but none of a subfolder."""
    path, abilities = json.dumps(str(hook_folder.path)), json.dumps(sorted(TRAITS.abilities))
    loader = LOADER.format(folder=path, abilities=abilities, variable=JOBS_FOLDER, name=NAME)
    modules = {f"{NAME}/{file.name}": file.read_bytes() for folder in SOURCES for file in folder.glob("*.js")}
    return modules | {f"{NAME}.js": loader.encode()}


def _remove_plugin(plugins: Path) -> bool:
    """Returns whether it was there."""
    loader, folder = plugins / f"{NAME}.js", plugins / NAME
    if not (loader.exists() or folder.exists()):
        return False
    loader.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # it holds other plugins
        plugins.rmdir()
    return True


def _write_plugin(plugins: Path, hook_folder: HookFolder) -> None:
    files = {plugins / name: content for name, content in _files(hook_folder).items()}
    for file, content in files.items():
        write_atomically(file, content)
    for outdated in set(plugins.glob(f"{NAME}/*.js")) - set(files):
        outdated.unlink()
