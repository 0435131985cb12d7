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
    """`file` is the name that messages use."""
    try:
        raw = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"{error}{_stray(text, str(error))}" if isinstance(error, ValueError) else "it is nested too deeply"
        raise SidecarError(f"{file}: not valid TOML: {cause}") from None
    _refuse(file, list(problems(raw.get("plugins", ()), tuple[str, ...], "plugins")))
    try:
        policies = BUILT_IN + load_plugins(raw.get("plugins", ()))
    except SidecarError as error:
        raise SidecarError(f"{file}: {error}") from error.__cause__
    kinds = {policy.table_name: policy.settings for policy in policies}
    tables = [
        (f"table_{n}", kind, msgspec.field(default=None, name=name)) for n, (name, kind) in enumerate(kinds.items())
    ]
    whole = msgspec.defstruct("File", tables, bases=(Core,), frozen=True)
    _refuse(file, [*problems(raw, whole), *_zone_problems(raw.get("timezone"))])
    core = msgspec.convert({key: value for key, value in raw.items() if key not in kinds}, Core)
    return Settings(
        **msgspec.structs.asdict(core),
        policies=policies,
        tables={name: msgspec.convert(raw.get(name, {}), kind) for name, kind in kinds.items()},
    )


def _stray(text: str, message: str) -> str:
    """Names a character that passes for ASCII, such as a full-width `=`, a curly quote or a no-break space."""
    if place := re.search(r"line (\d+), column (\d+)\)$", message):
        character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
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
