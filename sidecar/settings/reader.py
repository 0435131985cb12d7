"""Reads `sidecar.toml`. Anything invalid or unknown is refused: a typo never weakens a guard."""

import os
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from policies.builtin import BUILT_IN
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.settings.checks import problems, show
from sidecar.settings.plugins import load_plugins
from sidecar.settings.schema import Broker, Core, Settings

MAX_BYTES = 1 << 20
URL_VARIABLE = "SIDECAR_BROKER_URL"


def load(paths: Paths) -> Settings:
    """Reads the settings file. One that is absent gives the defaults, unless it was named with `--config`."""
    try:
        with paths.settings.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        if paths.named:
            raise SidecarError(f"{paths.settings}: no such settings file") from None
        content = b""
    except OSError as error:
        raise SidecarError(f"{paths.settings}: cannot read the settings: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise SidecarError(f"{paths.settings}: a settings file may hold 1 MiB at most")
    try:
        settings = parse(content.decode("utf-8-sig"), paths.settings)
    except UnicodeDecodeError as error:
        raise SidecarError(f"{paths.settings}: not UTF-8 text (at byte {error.start}); save it as UTF-8") from None
    if url := os.environ.get(URL_VARIABLE):
        _refuse(URL_VARIABLE, list(problems({"url": url}, Broker, "broker")))
        settings = msgspec.structs.replace(settings, broker=msgspec.structs.replace(settings.broker, url=url))
    return settings


def parse(text: str, file: Path | str = "sidecar.toml") -> Settings:
    """The settings in a TOML text. `file` is the name that messages use."""
    try:
        raw = tomllib.loads(text)
    except ValueError as error:
        raise SidecarError(f"{file}: not valid TOML: {error}{_lookalike_hint(text, str(error))}") from None
    except RecursionError:
        raise SidecarError(f"{file}: not valid TOML: it is nested too deeply") from None
    _refuse(file, list(problems(raw.get("plugins", ()), tuple[str, ...], "plugins")))
    try:
        policies = BUILT_IN + load_plugins(raw.get("plugins", ()))
    except SidecarError as error:
        raise SidecarError(f"{file}: {error}") from error.__cause__
    kinds = {policy.table_name: policy.settings for policy in policies}
    tables = [
        (f"table_{n}", kind, msgspec.field(default=None, name=name)) for n, (name, kind) in enumerate(kinds.items())
    ]
    file_type = msgspec.defstruct("File", tables, bases=(Core,), frozen=True)
    _refuse(file, [*problems(raw, file_type), *_zone_problems(raw.get("timezone"))])
    core = msgspec.convert({key: value for key, value in raw.items() if key not in kinds}, Core)
    return Settings(
        **msgspec.structs.asdict(core),
        policies=policies,
        tables={name: msgspec.convert(raw.get(name, {}), kind) for name, kind in kinds.items()},
    )


def _lookalike_hint(text: str, message: str) -> str:
    """Names a character that passes for ASCII, such as a full-width `=`, a curly quote or a no-break space."""
    if position := re.search(r"line (\d+), column (\d+)\)$", message):
        line, column = int(position[1]) - 1, int(position[2]) - 1
        character = text.split("\n")[line][column : column + 1]
        if not character.isascii():
            return f"; the character there is U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
    return ""


def _zone_problems(name: Any) -> list[str]:
    try:
        if name and isinstance(name, str):
            ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        return [f'timezone = {show(name)} is not allowed; use an IANA name such as "Asia/Shanghai"']
    return []


def _refuse(file: Path | str, found: list[str]) -> None:
    if found:
        raise SidecarError("\n".join(f"{file}: {problem}" for problem in found))
