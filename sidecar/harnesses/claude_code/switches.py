"""Finds the settings, flags and variables that keep Claude Code from loading a mod."""

import json
import os
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
MODES = {"--bare": "CLAUDE_CODE_SIMPLE", "--safe-mode": "CLAUDE_CODE_SAFE_MODE"}
"""The flags under which no mod loads, and the variable that stands for each."""
SOURCES = "user,project,local"


def settings_files(home: Path, sources: str = SOURCES) -> Iterator[tuple[Path, bool]]:
    """Yields the settings files that apply here, weakest first, and whether each is an administrator's."""
    here = Path.cwd() / ".claude"
    own = {"user": home / "settings.json", "project": here / "settings.json", "local": here / "settings.local.json"}
    yield from ((file, False) for source, file in own.items() if source in sources)
    for file in (MANAGED / "managed-settings.json", *sorted(MANAGED.glob("managed-settings.d/*.json"))):
        yield file, True


def read_settings(source: Path | str) -> dict[str, Any]:
    """Reads a file or JSON text. What cannot be read is empty, since Claude Code goes on without it."""
    try:
        settings = json.loads(source.read_bytes() if isinstance(source, Path) else source)
    except (OSError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}


def switched_off(settings: dict[str, Any], *, managed: bool) -> list[str]:
    """Returns the keys that turn all mods off."""
    keys = ("disableAllHooks", "allowManagedHooksOnly") if managed else ("disableAllHooks",)
    return [key for key in keys if settings.get(key) is True]


def obstacle_to_run(home: Path, arguments: list[str]) -> str:
    """Names what keeps a run with those arguments from loading any mod, or returns ""."""
    options = list(takewhile(lambda word: word != "--", arguments))
    for flag, variable in MODES.items():
        if flag in options:
            return flag
        if os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on"):
            return variable
    sources = "" if "--restricted" in options else _value_of("--setting-sources", options, SOURCES)
    given = _value_of("--settings", options, "{}")
    layers = [(str(file), read_settings(file), managed) for file, managed in settings_files(home, sources)]
    layers.append(("--settings", read_settings(given if given.lstrip().startswith("{") else Path(given)), False))
    obstacle = ""
    for name, settings, managed in sorted(layers, key=lambda layer: layer[2]):
        if keys := switched_off(settings, managed=managed):
            obstacle = f"{keys[0]} in {name}"
        elif settings.get("disableAllHooks") is False and obstacle.startswith("disableAllHooks"):
            obstacle = ""
    return obstacle


def _value_of(option: str, words: list[str], value: str) -> str:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.partition("=")[0] == option:
            value = word.partition("=")[2] if "=" in word else following
    return value
