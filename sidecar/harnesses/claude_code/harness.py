"""Claude Code as a `Harness`. Its bridge is a mod, in a folder of its own that Claude Code loads by itself."""

import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.claude_code import switches
from sidecar.harnesses.claude_code.traits import TRAITS
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.log_reader import LogReader
from sidecar.harnesses.plugin_hooked import NAME, PluginHooked, modules_in
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.protocol import wire

MOD = Path(__file__).with_name("mod")
PLUGIN_DIRS = "CLAUDE_CODE_PLUGIN_DIRS"
UNTOLD = """file={sessions}/untold-$PPID
[ -f "$file" ] || exit 0
tail -n 20 "$file" >&2
rm -f "$file"
exit 1
"""
"""Shows the lines that the mod could not. A headless Claude Code prints what this hook says only if it fails."""


class ClaudeCode(PluginHooked):
    """The Claude Code whose settings are in `$CLAUDE_CONFIG_DIR`."""

    traits = TRAITS
    program = "claude"
    tested = "2.1.358"
    oldest = "2.1.287"
    noun = "mod"
    variable = "CLAUDE_CONFIG_DIR"

    @property
    def home(self) -> Path:
        return Path(os.environ.get(self.variable, "").strip() or "~/.claude").expanduser().absolute()

    @property
    def plugins(self) -> Path:
        return self.home / "skills"

    def plugin_files(self, hook_folder: HookFolder) -> dict[str, bytes]:
        manifest = {"name": NAME, "description": "Guards and meters this session. `sidecar status` shows more."}
        at_end = {"type": "command", "command": '. "$CLAUDE_PLUGIN_ROOT/hooks/untold.sh"'}
        hooks = {"modules": ["./register.js"], "hooks": {"SessionEnd": [{"hooks": [at_end]}]}}
        files = modules_in(MOD) | {
            "hook_folder.js": f"export const HOOK_FOLDER = {json.dumps(str(hook_folder.path))}\n".encode(),
            "hooks.json": json.dumps(hooks).encode(),
            "untold.sh": UNTOLD.format(sessions=shlex.quote(str(hook_folder.sessions))).encode(),
        }
        placed = {f"{NAME}/hooks/{name}": content for name, content in files.items()}
        return placed | {f"{NAME}/.claude-plugin/plugin.json": json.dumps(manifest).encode()}

    def prepare_job(self, folder: Path, login: Login, settings: wire.BridgeSettings) -> dict[str, str]:
        """A mod that the variable names loads however Claude Code is started, in place of one of the same name."""
        own = self.lay_job_plugin(folder, login, settings) / NAME
        others = (
            each for each in os.environ.get(PLUGIN_DIRS, "").split(os.pathsep) if each and Path(each).name != NAME
        )
        return {PLUGIN_DIRS: os.pathsep.join([str(own), *others])}

    def prepare_check(self, max_rounds: int) -> dict[str, str]:
        """Claude Code ends a turn silently once hooks have sent it back eight times in a row."""
        return {"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": str(max_rounds + 8)}

    def guard_arguments(self, arguments: list[str], folder: Path) -> list[str]:
        if obstacle := switches.obstacle_to_run(self.home, arguments):
            raise SidecarError(f"Claude Code loads no mod with {obstacle}, so no cap would hold. Run it without that.")
        return arguments

    def log_reader(self) -> LogReader:
        from sidecar.harnesses.claude_code.logs.reader import ClaudeCodeLogReader

        return ClaudeCodeLogReader(self.home)

    def obstacles(self) -> Iterator[Finding]:
        """The settings that keep the mod from loading: an administrator's, the person's, and this folder's."""
        for file, managed in switches.settings_files(self.home):
            settings = switches.read_settings(file)
            causes = [f"{key} is true" for key in switches.switched_off(settings, managed=managed)]
            if isinstance(plugins := settings.get("enabledPlugins"), dict):
                causes += [f"{key} is off" for key, on in plugins.items() if key.startswith(f"{NAME}@") and on is False]
            for cause in causes:
                remedy = "Ask your administrator to allow mods." if managed else "Remove that setting."
                yield Finding("bridge", "fail", f"{cause} in {file}", remedy)
