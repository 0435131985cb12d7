"""Claude Code as a `Harness`. Its bridge is a mod, in a folder of its own that Claude Code loads by itself."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.claude_code import switches
from sidecar.harnesses.claude_code.traits import TRAITS
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.hooked import JS_CLIENT, Hooked, read_present
from sidecar.harnesses.log_reader import LogReader
from sidecar.host.gateway.hook_folder import HookFolder, socket_in
from sidecar.paths import write_atomically
from sidecar.protocol import wire

if TYPE_CHECKING:
    from sidecar.host.gateway.adapter import AdapterFactory

NAME = "dsh-sidecar"
MOD = Path(__file__).with_name("mod")
PLUGIN_DIRS = "CLAUDE_CODE_PLUGIN_DIRS"
UNTOLD = """file={sessions}/untold-$PPID
[ -f "$file" ] || exit 0
tail -n 20 "$file" >&2
rm -f "$file"
exit 1
"""
"""Shows the lines that the mod could not. A headless Claude Code prints what this hook says only if it fails."""


class ClaudeCode(Hooked):
    """The Claude Code whose settings are in `$CLAUDE_CONFIG_DIR`."""

    traits = TRAITS
    program = "claude"
    tested = "2.1.358"
    oldest = "2.1.287"

    @property
    def home(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR", "").strip() or "~/.claude").expanduser().absolute()

    @property
    def _folder(self) -> Path:
        return self.home / "skills" / NAME

    def install(self, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> list[str]:
        socket_in(self.hook_folder.path.parent)  # a path that is too long stops the install before any change
        try:
            _write_mod(self._folder, self.hook_folder)
        except OSError as error:
            raise SidecarError(f"{self._folder}: cannot write the mod there: {error.strerror}") from None
        self.hook_folder.set_up(login, settings, joined=joined)
        lines = [f"Installed the mod in {self._folder}. Restart any Claude Code that is running."]
        for finding in (*self._obstacles(), self.check_version()):
            if finding.status == "fail":
                lines.append(f"The mod cannot load, so Claude Code is unguarded: {finding.detail}. {finding.remedy}")
        return lines

    def uninstall(self) -> list[str]:
        self.hook_folder.login_file.unlink(missing_ok=True)
        if not self._folder.is_dir():
            return [f"The mod is not installed in {self.home}."]
        shutil.rmtree(self._folder)
        with suppress(OSError):  # it holds other skills
            self._folder.parent.rmdir()
        return [f"Removed the mod from {self.home}. Restart any Claude Code that is running."]

    def prepare_job(self, folder: Path, login: Login, settings: wire.BridgeSettings) -> dict[str, str]:
        """A mod that the variable names loads however Claude Code is started, in place of one of the same name."""
        hook_folder = HookFolder(folder / self.traits.name)
        hook_folder.set_up(login, settings, joined=False)
        _write_mod(folder / NAME, hook_folder)
        others = (
            each for each in os.environ.get(PLUGIN_DIRS, "").split(os.pathsep) if each and Path(each).name != NAME
        )
        return {PLUGIN_DIRS: os.pathsep.join([str(folder / NAME), *others])}

    def prepare_check(self, max_rounds: int) -> dict[str, str]:
        """Claude Code ends a turn silently once hooks have sent it back eight times in a row."""
        return {"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": str(max_rounds + 8)}

    def guard_arguments(self, arguments: list[str], folder: Path) -> list[str]:
        if obstacle := switches.obstacle_to_run(self.home, arguments):
            raise SidecarError(f"Claude Code loads no mod with {obstacle}, so no cap would hold. Run it without that.")
        return arguments

    def check_bridge(self, expected: Login | None) -> Finding:
        files = _files(self.hook_folder)
        if not (found := read_present(self._folder, files)):
            remedy = f"{self.reinstall} For another folder, set CLAUDE_CONFIG_DIR."
            return Finding("bridge", "fail", f"the mod is not in {self._folder}", remedy)
        if found != files:
            return Finding("bridge", "fail", "the mod differs from the one that this command ships", self.reinstall)
        fault = self.check_hook_folder(expected) or next(self._obstacles(), None)
        return fault or Finding("bridge", "ok", f"the mod in {self._folder}")

    def adapter(self) -> "AdapterFactory":
        from sidecar.host.gateway.relay import Relay

        return partial(Relay, TRAITS)

    def log_reader(self) -> LogReader:
        from sidecar.harnesses.claude_code.logs.reader import ClaudeCodeLogReader

        return ClaudeCodeLogReader(self.home)

    def _obstacles(self) -> Iterator[Finding]:
        """The settings that keep the mod from loading: an administrator's, the person's, and this folder's."""
        for file, managed in switches.settings_files(self.home):
            settings = switches.read_settings(file)
            causes = [f"{key} is true" for key in switches.switched_off(settings, managed=managed)]
            if isinstance(plugins := settings.get("enabledPlugins"), dict):
                causes += [f"{key} is off" for key, on in plugins.items() if key.startswith(f"{NAME}@") and on is False]
            for cause in causes:
                remedy = "Ask your administrator to allow mods." if managed else "Remove that setting."
                yield Finding("bridge", "fail", f"{cause} in {file}", remedy)


def _files(hook_folder: HookFolder) -> dict[str, bytes]:
    manifest = {"name": NAME, "description": "Guards and meters this session. `sidecar status` shows more."}
    at_end = {"type": "command", "command": '. "$CLAUDE_PLUGIN_ROOT/hooks/untold.sh"'}
    return {f"hooks/{file.name}": file.read_bytes() for file in (*JS_CLIENT.glob("*.js"), *MOD.glob("*.js"))} | {
        "hooks/hook_folder.js": f"export const HOOK_FOLDER = {json.dumps(str(hook_folder.path))}\n".encode(),
        "hooks/hooks.json": json.dumps(
            {"modules": ["./register.js"], "hooks": {"SessionEnd": [{"hooks": [at_end]}]}}
        ).encode(),
        "hooks/untold.sh": UNTOLD.format(sessions=shlex.quote(str(hook_folder.sessions))).encode(),
        ".claude-plugin/plugin.json": json.dumps(manifest).encode(),
    }


def _write_mod(folder: Path, hook_folder: HookFolder) -> None:
    files = {folder / name: content for name, content in _files(hook_folder).items()}
    for file, content in files.items():
        if not file.is_file() or file.read_bytes() != content:  # a write has every running Claude Code reload the mod
            write_atomically(file, content)
    for outdated in set(folder.glob("hooks/*.js")) - set(files):
        outdated.unlink()
