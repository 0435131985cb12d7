"""opencode as a `Harness`. Its bridge is a plugin, in a folder from which opencode loads plugins by itself."""

import json
import os
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.log_reader import LogReader
from sidecar.harnesses.opencode.traits import TRAITS
from sidecar.harnesses.plugin_hooked import JS_CLIENT, NAME, PluginHooked, modules_in
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.protocol import wire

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


class Opencode(PluginHooked):
    """The opencode whose settings are under `$XDG_CONFIG_HOME`, and whose database is under `$XDG_DATA_HOME`."""

    traits = TRAITS
    program = "opencode"
    tested = "1.19.5"
    oldest = "1.19.0"
    variable = "XDG_CONFIG_HOME"

    @property
    def home(self) -> Path:
        return _xdg(self.variable, "~/.config") / "opencode"

    @property
    def plugins(self) -> Path:
        return self.home / "plugins"

    def is_named(self, name: str) -> bool:
        return name in ("opencode", "opencode-ai")

    def plugin_files(self, hook_folder: HookFolder) -> dict[str, bytes]:
        """The loader comes last. opencode runs each file of its folder, but none of a subfolder."""
        path, abilities = json.dumps(str(hook_folder.path)), json.dumps(sorted(TRAITS.abilities))
        loader = LOADER.format(folder=path, abilities=abilities, variable=JOBS_FOLDER, name=NAME)
        modules = modules_in(JS_CLIENT.with_name("node"), Path(__file__).with_name("plugin"))
        return {f"{NAME}/{name}": content for name, content in modules.items()} | {f"{NAME}.js": loader.encode()}

    def obstacles(self) -> Iterator[Finding]:
        if os.environ.get("OPENCODE_PURE", "").lower() in ("1", "true"):
            yield Finding("bridge", "fail", "OPENCODE_PURE is set, so opencode loads no plugin", "Unset it.")

    def prepare_job(self, folder: Path, login: Login, settings: wire.BridgeSettings) -> dict[str, str]:
        inline = _inline_config((self.lay_job_plugin(folder, login, settings) / f"{NAME}.js").as_uri())
        return {INLINE: inline, JOBS_FOLDER: str(folder / self.traits.name)} if inline else {}

    def guard_arguments(self, arguments: list[str], folder: Path) -> list[str]:
        flags = {word.partition("=")[0] for word in takewhile(lambda word: word != "--", arguments)}
        causes = sorted(flags & {"--pure", "--attach"}) + ["OPENCODE_PURE"] * any(self.obstacles())
        causes += [] if _inline_config("") else [f"an {INLINE} that is not plain JSON"]
        if causes:
            raise SidecarError(f"opencode loads no plugin of a job with {causes[0]}, so no cap would hold.")
        return arguments

    def log_reader(self) -> LogReader:
        from sidecar.harnesses.opencode.history import OpencodeLogReader

        return OpencodeLogReader(_xdg("XDG_DATA_HOME", "~/.local/share"))


def _xdg(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or usual).expanduser().absolute()


def _inline_config(plugin: str) -> str:
    """Returns the settings in the environment with one more plugin, or nothing if they cannot be read."""
    try:
        config = json.loads(os.environ.get(INLINE) or "{}")
        return json.dumps(config | {"plugin": [*config.get("plugin", ()), plugin]})
    except (ValueError, TypeError, AttributeError):
        return ""
