"""Claude Code as a `Harness`. Its bridge is a mod, in a folder of its own that Claude Code loads by itself."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.claude_code.traits import TRAITS
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.hooked import JS_CLIENT, Hooked
from sidecar.harnesses.log_reader import LogReader
from sidecar.host.gateway.hook_folder import HookFolder, socket_in
from sidecar.paths import write_atomically
from sidecar.protocol import wire

if TYPE_CHECKING:
    from sidecar.host.gateway.adapter import AdapterFactory

NAME = "dsh-sidecar"
MOD = Path(__file__).with_name("mod")
MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")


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
        return [f"Removed the mod from {self.home}. Restart any Claude Code that is running."]

    def guard_job(
        self, command: list[str], folder: Path, login: Login, settings: wire.BridgeSettings
    ) -> tuple[list[str], dict[str, str]]:
        """A mod from `--plugin-dir` takes the place of an installed one of the same name."""
        hook_folder = HookFolder(folder / self.traits.name)
        hook_folder.set_up(login, settings, joined=False)
        _write_mod(folder / NAME, hook_folder)
        return [command[0], f"--plugin-dir={folder / NAME}", *command[1:]], {}

    def check_bridge(self, expected: Login | None) -> Finding:
        try:
            current = all(
                (self._folder / name).read_bytes() == content for name, content in _files(self.hook_folder).items()
            )
        except OSError:
            remedy = f"{self.reinstall} For another folder, set CLAUDE_CONFIG_DIR."
            return Finding("bridge", "fail", f"the mod is not in {self._folder}", remedy)
        if not current:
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
        here = Path.cwd() / ".claude"
        managed = [MANAGED / "managed-settings.json", *sorted(MANAGED.glob("managed-settings.d/*.json"))]
        for file in (*managed, self.home / "settings.json", here / "settings.json", here / "settings.local.json"):
            try:
                settings = json.loads(file.read_bytes())
            except (OSError, ValueError, RecursionError):
                continue  # Claude Code goes on without such a file
            if not isinstance(settings, dict):
                continue
            switches = ("disableAllHooks", "allowManagedHooksOnly") if file in managed else ("disableAllHooks",)
            causes = [f"{key} is true" for key in switches if settings.get(key) is True]
            if isinstance(plugins := settings.get("enabledPlugins"), dict):
                causes += [f"{key} is off" for key, on in plugins.items() if key.startswith(f"{NAME}@") and on is False]
            for cause in causes:
                remedy = "Ask your administrator to allow mods." if file in managed else "Remove that setting."
                yield Finding("bridge", "fail", f"{cause} in {file}", remedy)


def _files(hook_folder: HookFolder) -> dict[str, bytes]:
    manifest = {"name": NAME, "description": "Guards and meters this session. `sidecar status` shows more."}
    return {f"hooks/{file.name}": file.read_bytes() for file in (*JS_CLIENT.glob("*.js"), *MOD.glob("*.js"))} | {
        "hooks/hook_folder.js": f"export const HOOK_FOLDER = {json.dumps(str(hook_folder.path))}\n".encode(),
        "hooks/hooks.json": b'{"modules": ["./register.js"]}\n',
        ".claude-plugin/plugin.json": json.dumps(manifest).encode(),
    }


def _write_mod(folder: Path, hook_folder: HookFolder) -> None:
    files = {folder / name: content for name, content in _files(hook_folder).items()}
    for file, content in files.items():
        write_atomically(file, content)
    for outdated in set(folder.glob("hooks/*.js")) - set(files):
        outdated.unlink()
