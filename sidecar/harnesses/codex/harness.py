"""Installs, removes and checks the command hooks that guard Codex."""

import json
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from itertools import pairwise, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import tomlkit

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.codex import dialect, hooks_file, trust
from sidecar.harnesses.codex.app_server import list_hooks
from sidecar.harnesses.codex.traits import TRAITS
from sidecar.harnesses.command_hooked import CommandHooked
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.hooked import home_from
from sidecar.harnesses.log_reader import LogReader
from sidecar.host.clients import hook_command
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.paths import write_atomically
from sidecar.protocol import wire

if TYPE_CHECKING:
    from sidecar.host.gateway.adapter import AdapterFactory

R = TypeVar("R")

MAX_FILE_BYTES = 4 << 20
HOLD_S = 32 * 86_400
"""The hook keeps the deadline itself. This leaves room for a hold until next month."""
TIMEOUTS = {
    "UserPromptSubmit": HOLD_S,
    "PreToolUse": HOLD_S,
    "PostToolUse": 600,
    "PermissionRequest": 600,
    "SubagentStart": 600,
    "SubagentStop": 600,
    "Stop": HOLD_S,
    "Interrupt": 3,
    "SessionEnd": 3,
}
WAITING = "dsh-sidecar is checking. If this lasts, `sidecar status` shows a hold, and interrupting shows a stop"
UNGUARDABLE = {
    r"--ephemeral": "Codex then writes its usage nowhere, so no cap can hold",
    r"--cloud|--remote(=.*)?": "the work then runs on another machine",
    r"--disable[ =](codex_)?hooks|(-c ?|--config[ =])features\.(codex_)?hooks ?= ?false": "Codex then runs no hooks",
}
"""Options, each alone or with its value, under which a job cannot be guarded, and why."""
FLAGS_SOURCE = "/<session-flags>/config.toml"
"""What Codex calls the file of the hooks that `-c` gives it."""
TRUST = "Run `sidecar install --harness codex --trust`, or trust them when Codex's terminal asks."


class Codex(CommandHooked):
    """The Codex whose settings are in `$CODEX_HOME`."""

    traits = TRAITS
    program = "codex"
    dialect_file = Path(dialect.__file__)
    tested = "0.177.3"
    oldest = "0.177.0"

    @property
    def home(self) -> Path:
        return home_from("CODEX_HOME", ".codex")

    @property
    def _hooks(self) -> Path:
        return self.home / "hooks.json"

    @property
    def _config(self) -> Path:
        return self.home / "config.toml"

    def install(self, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> list[str]:
        text = _read(
            self._hooks, lambda text: hooks_file.with_groups(text, _groups(self.hook_folder)), hooks_file.NEW_FILE
        )
        _read(self._config, trust.parse)  # a file that cannot be read stops the install before any change
        self.lay_hook(self.hook_folder, login, settings, joined=joined)
        for file in () if self._hashes() else (self._hooks, self._config):
            self._mark_of(file).touch() if file.exists() else self._mark_of(file).unlink(missing_ok=True)
        listed = {event: [group] for event, group in _groups(self.hook_folder).items()}
        by_hand = (
            "so Codex is not guarded yet. Add these hooks to it yourself, each at the end of its event's list, and run "
            f"this command again:\n{json.dumps({'hooks': listed}, indent=2)}"
        )
        _write(self._hooks, text, by_hand)
        lines = [f"Added the hooks to {self._hooks}. Restart any Codex that is running."]
        for finding in (self._switched_off() or self._refused(), self.check_version()):
            if finding and finding.status == "fail":
                lines.append(f"The hooks cannot run, so Codex is unguarded: {finding.detail}. {finding.remedy}")
        return lines

    @property
    def consent(self) -> str:
        return f"It runs only hooks that you trust, so record your trust in the sidecar's, in {self._config.name}."

    def consent_needed(self) -> str:
        if not self._untrusted():
            return ""
        return f"Codex runs only hooks that you trust. Record your trust in the sidecar's, in {self._config}?"

    def record_consent(self) -> None:
        hashes = self._hashes()
        by_hand = f"so Codex is not guarded yet. Add these tables to it yourself:\n{trust.with_trust('', hashes)}"
        _write(self._config, _read(self._config, lambda text: trust.with_trust(text, hashes)), by_hand)

    def uninstall(self) -> list[str]:
        keys = self._hashes()
        text = _read(self._hooks, hooks_file.without_groups, hooks_file.NEW_FILE)
        config = _read(self._config, lambda text: trust.without_trust(text, keys))
        if keys:
            by_hand = f"so nothing was removed. Take out the hooks that name {hooks_file.MARK}, and run this again."
            _write(
                self._hooks, text, by_hand, empty=None if self._mark_of(self._hooks).exists() else hooks_file.NEW_FILE
            )
        self.hook_folder.login_file.unlink(missing_ok=True)
        if not keys:
            return [f"The hooks are not installed in {self.home}."]
        by_hand = "so the trust in them stays under [hooks.state], where it does no harm. The hooks are removed."
        _write(self._config, config, by_hand, empty=None if self._mark_of(self._config).exists() else "")
        return [f"Removed the hooks from {self._hooks}. Restart any Codex that is running."]

    def guard_arguments(self, arguments: list[str], folder: Path) -> list[str]:
        """Puts the hooks, and the trust in them alone, on the command line. Installed ones stand aside."""
        options = list(takewhile(lambda word: word != "--", arguments))
        for option in (*options, *map(" ".join, pairwise(options))):
            for pattern, cause in UNGUARDABLE.items():
                if re.fullmatch(pattern, option):
                    raise SidecarError(f"Codex cannot be guarded with {option}: {cause}. Leave that option out.")
        if "--ignore-user-config" not in options and (off := self._feature_off()):
            raise SidecarError(f"Codex cannot be guarded: {off.detail}. {off.remedy}")
        groups = _groups(HookFolder(folder / self.traits.name))
        state = {trust.key_of(FLAGS_SOURCE, e, 0): {"trusted_hash": trust.hash_of(e, g)} for e, g in groups.items()}
        inline = tomlkit.inline_table()
        inline.update({event: [group] for event, group in groups.items()} | {"state": state})
        # Codex drops the `-c` options before a subcommand if there are any after it.
        at = max((n for n, word in enumerate(options) if word.startswith(("-c", "--config"))), default=0)
        return [*arguments[:at], "-c", f"hooks={inline.as_string()}", *arguments[at:]]

    def resume_arguments(self, arguments: list[str], session: str, text: str) -> list[str] | None:
        start = dialect.resume_arguments(arguments)
        return start and [*start, "--", session, text]

    def check_bridge(self, expected: Login | None) -> Finding:
        try:
            found = _read(self._hooks, hooks_file.positions, hooks_file.NEW_FILE)
            off, untrusted = self._switched_off(), self._untrusted()
        except SidecarError as error:
            return Finding("bridge", "fail", str(error), "Correct that file: Codex runs no hook from it.")
        if not found:
            remedy = f"{self.reinstall} For another folder, set CODEX_HOME."
            return Finding("bridge", "fail", f"the hooks are not in {self._hooks}", remedy)
        if {event: group for event, (_, group) in found.items()} != _groups(
            self.hook_folder
        ) or not self.hook_is_current():
            return Finding("bridge", "fail", "the hooks differ from those that this command ships", self.reinstall)
        if untrusted:
            return Finding("bridge", "fail", f"Codex skips {untrusted} of the hooks as untrusted", TRUST)
        return off or self.check_hook_folder(expected) or Finding("bridge", "ok", f"trusted hooks in {self._hooks}")

    def check_program(self) -> Iterator[Finding]:
        yield from super().check_program()
        if not (program := shutil.which(self.program)):
            return
        listed = list_hooks(program, Path.cwd())
        if listed is None:
            yield Finding("hooks", "warn", "Codex does not say which hooks it runs", "See /hooks in its terminal.")
            return
        running = sum(hook["enabled"] and hook["trustStatus"] == "trusted" for hook in _ours(listed))
        detail = f"Codex runs {running} of the {len(TIMEOUTS)} hooks"
        if running >= len(TIMEOUTS):
            yield Finding("hooks", "ok", detail)
        else:
            yield Finding("hooks", "fail", "\n".join([detail, *listed["warnings"]]), "See /hooks in its terminal.")

    def adapter(self) -> "AdapterFactory":
        from sidecar.harnesses.codex.adapter import ADAPTER

        return ADAPTER

    def log_reader(self) -> LogReader:
        from sidecar.harnesses.codex.logs.reader import CodexLogReader

        return CodexLogReader(self.home)

    def _mark_of(self, file: Path) -> Path:
        """Returns the mark that a file was there before the hooks, so that it stays even if it is left empty."""
        return self.hook_folder.path / f"keep-{file.name}"

    def _hashes(self) -> dict[str, str]:
        """Returns, by trust key, the hash that each of our groups in the file should have."""
        found, groups = _read(self._hooks, hooks_file.positions, hooks_file.NEW_FILE), _groups(self.hook_folder)
        places = {event: found[event][0] for event in groups if event in found}
        return {trust.key_of(self._hooks, e, place): trust.hash_of(e, groups[e]) for e, place in places.items()}

    def _untrusted(self) -> int:
        state = trust.table(_read(self._config, trust.parse), "hooks", "state")
        return sum(trust.table(state, key).get("trusted_hash") != digest for key, digest in self._hashes().items())

    def _refused(self) -> Finding | None:
        """Reports that Codex lists none of our hooks. It drops the whole file for one bad handler, whoever wrote it."""
        program = shutil.which(self.program)
        listed = list_hooks(program, Path.cwd()) if program else None
        if listed is None or _ours(listed):
            return None
        detail = "; ".join(listed["warnings"]) or "Codex lists none of them"
        return Finding("hooks", "fail", detail, "Correct that, then run `sidecar doctor`.")

    def _feature_off(self) -> Finding | None:
        config = _read(self._config, trust.parse)
        if any(trust.table(config, "features").get(name) is False for name in ("hooks", "codex_hooks")):
            return Finding("bridge", "fail", f"[features] turns hooks off in {self._config}", "Remove that setting.")
        return None

    def _switched_off(self) -> Finding | None:
        config = _read(self._config, trust.parse)
        if any(trust.table(config, "hooks", "state", key).get("enabled") is False for key in self._hashes()):
            detail = f"a hook of the sidecar's is switched off in {self._config}"
            return Finding("bridge", "fail", detail, "Switch it on under /hooks in Codex's terminal.")
        return self._feature_off()


def _ours(listed: dict[str, Any]) -> list[dict[str, Any]]:
    return [hook for hook in listed["hooks"] if hooks_file.MARK in str(hook.get("command"))]


def _groups(hooks: HookFolder) -> dict[str, Any]:
    """Returns our hook group for each event."""
    command = hook_command(hooks.path)
    groups = {}
    for event, timeout in TIMEOUTS.items():
        shown = {"statusMessage": WAITING} if timeout == HOLD_S else {}
        groups[event] = {"hooks": [{"type": "command", "command": command, "timeout": timeout, **shown}]}
    return groups


def _read(file: Path, read: Callable[[str], R], missing: str = "") -> R:
    """Applies a function to a file's text, and names the file in its errors."""
    try:
        if not file.exists():
            return read(missing)
        if not file.is_file():
            raise SidecarError("it is not a plain file")
        if file.stat().st_size > MAX_FILE_BYTES:
            raise SidecarError("it is longer than the limit of 4 MiB")
        return read(file.read_bytes().decode())
    except OSError as error:
        raise SidecarError(f"{file}: cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SidecarError(f"{file}: not UTF-8 text; save it as UTF-8. It was left as it is.") from None
    except SidecarError as error:
        raise SidecarError(f"{file}: {error}. It was left as it is.") from None


def _write(file: Path, text: str, by_hand: str, empty: str | None = None) -> None:
    """Writes a file if it changes, or removes it if it holds nothing but `empty`. `by_hand` is for a read-only one."""
    try:
        if file.exists() and file.read_bytes() == text.encode():
            return
        mode = stat.S_IMODE(file.stat().st_mode) if file.exists() else 0o600
        if not mode & stat.S_IWUSR:  # a rename would replace it all the same
            raise PermissionError(0, "it is read-only")
        if empty is not None and text.strip() == empty.strip() and not file.is_symlink():
            file.unlink(missing_ok=True)
        else:
            write_atomically(file, text.encode(), mode=mode)
    except OSError as error:
        raise SidecarError(f"{file} cannot be written ({error.strerror}), {by_hand}") from None
