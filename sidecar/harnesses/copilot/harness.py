"""Installs, removes and checks the file of hooks that guards Copilot CLI."""

import re
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.command_hooked import LONGEST_HOOK_S, OwnHookFiles, read_settings, resumed, write_json_files
from sidecar.harnesses.copilot import dialect
from sidecar.harnesses.copilot.traits import TRAITS
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.hooked import home_from
from sidecar.harnesses.log_reader import LogReader
from sidecar.host.clients import hook_command
from sidecar.host.workspace.projects import project_of
from sidecar.protocol import wire

if TYPE_CHECKING:
    from sidecar.host.gateway.adapter import AdapterFactory

PLUGIN = "copilot-plugin"
UNGUARDABLE = {"--config-dir": "set COPILOT_HOME instead", "--connect": "the work then runs on another machine"}
_FIRST_RUN_ONLY = re.compile(r"(-p|--prompt|-r|--resume|--continue|--session-id|-n|--name|--attachment)(=.*)?", re.S)


class Copilot(OwnHookFiles):
    """The Copilot CLI whose settings are in `$COPILOT_HOME`."""

    traits = TRAITS
    program = "copilot"
    dialect_file = Path(dialect.__file__)
    tested = "1.0.102"
    oldest = "1.0.102"

    @property
    def home(self) -> Path:
        return home_from("COPILOT_HOME", ".copilot")

    def own_files(self) -> dict[Path, Any]:
        return {self.home / "hooks/dsh-sidecar.json": _hooks(self.hook_folder.path)}

    def switched_off(self) -> Finding | None:
        for folder in (Path.cwd(), Path(project_of(str(Path.cwd())))):
            for file in (folder / ".github/copilot/settings.local.json", folder / ".github/copilot/settings.json"):
                if read_settings(file, "disableAllHooks") is True:
                    return Finding("bridge", "fail", f"disableAllHooks is set in {file}", "Remove that setting.")
        return None

    def prepare_job(self, folder: Path, login: Login, settings: wire.BridgeSettings) -> dict[str, str]:
        manifest = {"name": "dsh-sidecar-job", "version": "1.0.0", "hooks": "hooks.json"}
        plugin = folder / PLUGIN
        write_json_files({plugin / "plugin.json": manifest, plugin / "hooks.json": _hooks(folder / self.traits.name)})
        return super().prepare_job(folder, login, settings)

    def guard_arguments(self, arguments: list[str], folder: Path) -> list[str]:
        for word in takewhile(lambda word: word != "--", arguments):
            if cause := UNGUARDABLE.get(option := word.partition("=")[0]):
                raise SidecarError(f"Copilot CLI cannot be guarded with {option}: {cause}.")
        if off := self.switched_off():
            raise SidecarError(f"Copilot CLI cannot be guarded: {off.detail}. {off.remedy}")
        return [f"--plugin-dir={folder / PLUGIN}", *arguments]

    def resume_arguments(self, arguments: list[str], session: str, text: str) -> list[str] | None:
        if not dialect.is_headless(arguments) or any(word.startswith(("--worktree", "-w")) for word in arguments):
            return None
        return resumed(arguments, _FIRST_RUN_ONLY, session, text)

    def adapter(self) -> "AdapterFactory":
        from sidecar.harnesses.copilot.adapter import ADAPTER

        return ADAPTER

    def log_reader(self) -> LogReader:
        from sidecar.harnesses.copilot.logs import CopilotLogReader

        return CopilotLogReader(self.home)


def _hooks(hook_folder: Path) -> dict[str, Any]:
    """Returns a file of hooks. Copilot takes any status but 0 for a denial, so a hook that fails exits with 0."""
    hooks = {}
    for event in dialect.EVENTS:
        command = hook_command(hook_folder, event, '"${COPILOT_HOME:-$HOME/.copilot}"', failed=0)
        hooks[event] = [{"type": "command", "command": command, "timeoutSec": LONGEST_HOOK_S}]
    return {"version": 1, "hooks": hooks}
