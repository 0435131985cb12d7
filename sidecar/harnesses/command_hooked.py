"""What the harnesses that run a command for each hook share: laying that command, and files of our own that name it."""

import json
import re
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.hooked import Hooked
from sidecar.host.clients import LAUNCHER, hook_files
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.paths import write_atomically
from sidecar.protocol import wire

LONGEST_HOOK_S = 24 * 86_400
"""The most that a JavaScript timer takes. The hook keeps the deadline itself, and this leaves room for a hold."""
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.S)


class CommandHooked(Hooked):
    """A harness that runs `host/clients/sidecar_hook.py`."""

    dialect_file: Path

    def lay_hook(self, hooks: HookFolder, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> None:
        hooks.set_up(login, settings, joined=joined)
        for name, content in hook_files(self.dialect_file).items():
            write_atomically(hooks.path / name, content)

    def hook_is_current(self) -> bool:
        copies = {self.hook_folder.path / name: content for name, content in hook_files(self.dialect_file).items()}
        # The launcher names the Python that installed it, and works on after an upgrade of that.
        return all(c.is_file() and (c.name == LAUNCHER or c.read_bytes() == content) for c, content in copies.items())

    def prepare_job(self, folder: Path, login: Login, settings: wire.BridgeSettings) -> dict[str, str]:
        """Lays the job's own hook. An installed one stands aside in a run whose command line names the folder."""
        hooks = HookFolder(folder / self.traits.name)
        self.lay_hook(hooks, login, settings, joined=False)
        (hooks.path / "job").touch()
        return {f"SIDECAR_{self.traits.name.upper()}_JOB": folder.name}


class OwnHookFiles(CommandHooked):
    """A harness that reads hooks from files that are ours alone, so that none of the person's is changed."""

    @abstractmethod
    def own_files(self) -> dict[Path, Any]:
        """Returns the JSON of each file to install."""

    @abstractmethod
    def switched_off(self) -> Finding | None:
        """Returns a failure if a setting keeps the installed hooks from running in the current folder."""

    def install(self, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> list[str]:
        self.lay_hook(self.hook_folder, login, settings, joined=joined)
        write_json_files(self.own_files())
        done = f"Added the hooks in {self._place}. Restart any {self.title} that is running."
        return [done, *self.warnings("The hooks cannot run", [self.switched_off()])]

    def uninstall(self) -> list[str]:
        found = [file for file in self.own_files() if file.exists()]
        for file in found:
            try:
                file.unlink()
            except OSError as error:
                raise SidecarError(f"{file} cannot be removed ({error.strerror}). Remove it yourself.") from None
            with suppress(OSError):
                for folder in file.parents[: file.parents.index(self.home)]:
                    folder.rmdir()
        self.hook_folder.login_file.unlink(missing_ok=True)
        if not found:
            return [f"The hooks are not installed in {self.home}."]
        return [f"Removed the hooks from {self._place}. Restart any {self.title} that is running."]

    def check_bridge(self, expected: Login | None) -> Finding:
        files = self.own_files()
        if not any(file.exists() for file in files):
            remedy = f"{self.reinstall} For another folder, set {self.log_reader().variable}."
            return Finding("bridge", "fail", f"the hooks are not in {self._place}", remedy)
        if any(read_settings(file) != content for file, content in files.items()) or not self.hook_is_current():
            return Finding("bridge", "fail", "the hooks differ from those that this command ships", self.reinstall)
        fault = self.switched_off() or self.check_hook_folder(expected)
        return fault or Finding("bridge", "ok", f"hooks in {self._place}")

    @property
    def _place(self) -> Path:
        return next(iter(self.own_files())).parent


def resumed(arguments: list[str], first_run_only: re.Pattern[str], session: str, text: str) -> list[str]:
    """Returns the arguments that resume a session with a prompt, less the options that match and their values."""
    kept: list[str] = []
    dropped = ""
    for word in arguments:
        is_value = dropped in ("-p", "--prompt") or (dropped and "=" not in dropped and not word.startswith("-"))
        dropped = word if not is_value and first_run_only.fullmatch(word) else ""
        kept += [] if is_value or dropped else [word]
    return [f"--resume={session}", f"--prompt={text}", *kept]


def write_json_files(files: dict[Path, Any]) -> None:
    for file, content in files.items():
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, f"{json.dumps(content, indent=2)}\n".encode())
        except OSError as error:
            raise SidecarError(f"{file} cannot be written ({error.strerror}), so no hook will run.") from None


def read_settings(file: Path, *keys: str) -> Any:
    """Returns the value under those keys in a file of JSON with comments, or None if there is none to be read."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        text = file.read_text("utf-8-sig") if file.is_file() else ""
        value = json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or " ", text))
        for key in keys:
            value = value[key]
        return value
    return None
