"""Installs, removes and checks the extension that guards Gemini CLI.

Hooks in the person's `settings.json` would not run in a folder that is not trusted. An extension's do.
"""

import os
import re
import shlex
import sys
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.command_hooked import LONGEST_HOOK_S, OwnHookFiles, read_settings, resumed, write_json_files
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.gemini import dialect
from sidecar.harnesses.gemini.traits import TRAITS
from sidecar.harnesses.hooked import home_from
from sidecar.harnesses.log_reader import LogReader
from sidecar.host.clients import hook_command
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.protocol import wire

if TYPE_CHECKING:
    from sidecar.host.gateway.adapter import AdapterFactory

NAME, JOB_NAME = "dsh-sidecar", "dsh-sidecar-job"
SYSTEM_FOLDER = Path("/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli")
ONLY_IF_CUT = """echo 2>&- >{mark}$PPID; payload=$(cat)
[[ $payload == *'"finishReason":"MAX_TOKENS"'* ]] || exit 0; {command} <<<"$payload\""""
"""`AfterModel` fires for each chunk of a reply, so bash lets only the one that matters start our hook."""
_FIRST_RUN_ONLY = re.compile(r"(-p|--prompt|-r|--resume|--session-id|--session-file)(=.*)?", re.S)


class Gemini(OwnHookFiles):
    """The Gemini CLI whose settings are in `.gemini` under `$GEMINI_CLI_HOME`."""

    traits = TRAITS
    program = "gemini"
    dialect_file = Path(dialect.__file__)
    tested = "0.72.0"
    oldest = "0.72.0"

    @property
    def home(self) -> Path:
        return home_from("GEMINI_CLI_HOME", "") / ".gemini"

    def is_named(self, name: str) -> bool:
        return name in ("gemini", "gemini.js", "gemini-cli")

    def version_text(self, program: str) -> str:
        """Reads npm's manifest where there is one, since `--version` takes seconds."""
        manifest = Path(program).resolve().parent.parent / "package.json"
        is_own = read_settings(manifest, "name") == "@google/gemini-cli"
        return str(read_settings(manifest, "version")) if is_own else super().version_text(program)

    def own_files(self) -> dict[Path, Any]:
        return _extension(self.home, NAME, self.hook_folder.path)

    def switched_off(self) -> Finding | None:
        file, here, enabled = self.home / "extensions/extension-enablement.json", f"{Path.cwd()}/", True
        for rule in map(str, read_settings(file, NAME, "overrides") or ()):
            enabled = not rule.startswith("!") if fnmatchcase(here, rule.removeprefix("!")) else enabled
        if not enabled:
            remedy = f"Run `gemini extensions enable {NAME}`."
            return Finding("bridge", "fail", f"the extension is disabled in {file}", remedy)
        return self._hooks_off(NAME)

    def prepare_job(self, folder: Path, login: Login, settings: wire.BridgeSettings) -> dict[str, str]:
        """Gives the job a home of links into the person's, with its own extension in place of an installed one.

        No flag loads an extension from elsewhere, and Gemini CLI reads further settings only from files of root's.
        """
        super().prepare_job(folder, login, settings)
        home = folder / "gemini-home" / ".gemini"
        write_json_files(_extension(home, JOB_NAME, folder / self.traits.name))
        if self.is_present():
            with suppress(OSError):  # or its transcripts would go with the job
                (self.home / "tmp").mkdir(parents=True, exist_ok=True)
        shared = [*self.home.glob("*"), *self.home.glob("extensions/*"), *self.home.parent.glob(".agents")]
        for entry in (*shared, *self.home.parent.glob(".env")):
            link = home.parent / entry.relative_to(self.home.parent)
            if entry.name != NAME and not link.exists():
                link.symlink_to(entry)
        return {"GEMINI_CLI_HOME": str(home.parent)}

    def guard_arguments(self, arguments: list[str], folder: Path) -> list[str]:
        options = list(takewhile(lambda word: word != "--", arguments))
        sandbox = os.environ.get("GEMINI_SANDBOX", "").lower() not in ("", "0", "false")
        if sandbox or any(re.fullmatch(r"(-s|--sandbox)(=true)?", word) for word in options):
            raise SidecarError("Gemini CLI cannot be guarded in its sandbox, from which no hook reaches the sidecar.")
        if off := self._hooks_off(JOB_NAME):
            raise SidecarError(f"Gemini CLI cannot be guarded: {off.detail}. {off.remedy}")
        ours = f"--extensions={JOB_NAME}"
        chooses = any(word.partition("=")[0] in ("-e", "--extensions") for word in options)
        return [ours, *arguments] if chooses and ours not in options else arguments

    def resume_arguments(self, arguments: list[str], session: str, text: str) -> list[str] | None:
        flags = {word.partition("=")[0] for word in arguments}
        if not dialect.is_headless(arguments) or flags & {"--worktree", "-w"}:
            return None
        return resumed(arguments, _FIRST_RUN_ONLY, session, text)

    def adapter(self) -> "AdapterFactory":
        from sidecar.harnesses.gemini.adapter import ADAPTER

        return ADAPTER

    def log_reader(self) -> LogReader:
        from sidecar.harnesses.gemini.logs import GeminiLogReader

        return GeminiLogReader(self.home.parent)

    def _hooks_off(self, name: str) -> Finding | None:
        """Reads the settings files, strongest first, for what keeps the hooks of that name from running."""
        system = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or SYSTEM_FOLDER / "settings.json")
        files = (system, Path.cwd() / ".gemini/settings.json", self.home / "settings.json")
        for keys in (("hooksConfig", "enabled"), ("admin", "extensions", "enabled")):
            file = next((file for file in files if read_settings(file, *keys) is not None), None)
            if file and read_settings(file, *keys) is False:
                return Finding("bridge", "fail", f"{'.'.join(keys)} is false in {file}", "Remove that setting.")
        for file in files:
            if isinstance(names := read_settings(file, "hooksConfig", "disabled"), list) and name in names:
                return Finding("bridge", "fail", f"hooksConfig.disabled lists {name} in {file}", "Take it out.")
        return None


def _extension(home: Path, name: str, hook_folder: Path) -> dict[Path, Any]:
    """Returns the files of an extension. A status above 1 would deny, and 1 shows the person what went wrong."""
    command, hooks = hook_command(hook_folder, failed=1), {}
    mark = shlex.quote(str(HookFolder(hook_folder).sessions / dialect.STREAMED))
    for event in dialect.EVENTS:
        own = ONLY_IF_CUT.format(mark=mark, command=command) if event == "AfterModel" else command
        hooks[event] = [
            {"hooks": [{"type": "command", "name": name, "command": own, "timeout": LONGEST_HOOK_S * 1000}]}
        ]
    folder = home / "extensions" / name
    manifest = {"name": name, "version": "1.0.0", "description": "The guards of dsh-sidecar"}
    return {folder / "gemini-extension.json": manifest, folder / "hooks/hooks.json": {"hooks": hooks}}
