"""Reads `sidecar.toml`. Anything invalid or unknown is refused: a typo never weakens a guard."""

import os
import re
import stat
import tomllib
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from policies.builtin import BUILT_IN
from policies.policy import Policy
from sidecar.days import parse_duration
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.settings import edits
from sidecar.settings.checks import problems, show
from sidecar.settings.keys import flatten, nest
from sidecar.settings.overrides import read_overrides
from sidecar.settings.plugins import load_plugins, plugin_problems
from sidecar.settings.schema import Broker, Core, Settings

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_PROBLEMS = 50
URL_VARIABLE = "SIDECAR_BROKER_URL"
BOM = "\ufeff"

_LONG_KEY = re.compile(r"""^[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){32}""", re.MULTILINE)


def load(paths: Paths, calls: Sequence[edits.AgentCall] | None = None) -> Settings:
    """Reads the settings file. One that is absent gives the defaults, unless it was named with `--config`.

    An edit that waits for a person is left out. The daemon gives `calls`, by which a new edit is judged.
    """
    tables = decode(read_text(paths).removeprefix(BOM), paths.settings)
    settings, values = from_tables(tables, paths.settings), edits.values_of(tables)
    record = edits.read(paths) if calls is None else edits.review(paths, values, calls)
    if record and (held := record.held(values)):
        try:
            settings = from_tables(nest(record.in_force(values)), paths.settings)
        except SidecarError:  # the old values clash with others that the edit has changed
            settings = from_tables(nest(record.earlier), paths.settings)
        settings = msgspec.structs.replace(settings, held={key: edit.held_for for key, edit in held.items()})
    if url := os.environ.get(URL_VARIABLE):
        _refuse(URL_VARIABLE, list(problems({"url": url}, Broker, "broker")))
        settings = msgspec.structs.replace(settings, broker=msgspec.structs.replace(settings.broker, url=url))
    return settings


def read_text(paths: Paths) -> str:
    """Returns the settings file's text as it was saved, with its byte-order mark and its line ends."""
    path = paths.settings
    try:
        # A plain `open` would wait for ever on a FIFO that nobody writes to.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            os.set_blocking(file.fileno(), True)
            content = file.read(MAX_BYTES + 1)
            if not content and stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
                raise SidecarError(f"{path}: it is a pipe with nothing in it, and not a file")
    except FileNotFoundError:
        if link := next((each for each in (path, *path.parents) if each.is_symlink() and not each.exists()), None):
            raise SidecarError(f"{path}: {link.name} is a link to {link.readlink()}, which does not exist") from None
        if paths.named:
            raise SidecarError(f"{path}: no such settings file") from None
        return ""
    except OSError as error:
        raise SidecarError(f"{path}: cannot read the settings: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise SidecarError(f"{path}: a settings file may hold 1 MiB at most")
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        raise SidecarError(f"{path}: not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


def decode(text: str, file: Path | str) -> dict[str, Any]:
    """Parses a TOML text into tables, which are not yet checked. Durations become milliseconds."""
    too_deep = SidecarError(f"{file}: not valid TOML: it is nested too deeply")
    if _LONG_KEY.search(text):  # tomllib would take time and memory by the square of its length
        raise too_deep
    try:
        raw = tomllib.loads(text)
    except ValueError as error:
        raise SidecarError(f"{file}: not valid TOML: {error}{_lookalike_hint(text, str(error))}") from None
    except RecursionError:
        raise too_deep from None
    if _is_deeper(raw, MAX_DEPTH):
        raise too_deep
    tables: dict[str, Any] = in_milliseconds("", raw)
    return tables


def in_milliseconds(key: str, value: Any) -> Any:
    """Returns a value with each duration, such as `"6h"`, under a key that ends in `_ms` turned into its number."""
    if isinstance(value, dict):
        return {name: in_milliseconds(name, item) for name, item in value.items()}
    if isinstance(value, list):
        return [in_milliseconds(key, item) for item in value]
    ms = parse_duration(value) if isinstance(value, str) and key.endswith("_ms") else None
    return value if ms is None else ms


def _is_deeper(value: object, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels < 0 or any(_is_deeper(item, levels - 1) for item in items)


def policies_in(raw: dict[str, Any], file: Path | str) -> tuple[Policy[Any, Any], ...]:
    """Returns the built-in policies, and the plugins that the file names."""
    _refuse(file, list(problems(raw.get("plugins", ()), tuple[str, ...], "plugins")))
    try:
        return BUILT_IN + load_plugins(raw.get("plugins", ()))
    except SidecarError as error:
        raise SidecarError(f"{file}: {error}") from error.__cause__


def parse(text: str, file: Path | str = "sidecar.toml") -> Settings:
    """Parses and checks the settings in a TOML text. `file` is the name that messages use."""
    return from_tables(decode(text, file), file)


def from_tables(decoded: dict[str, Any], file: Path | str) -> Settings:
    """Checks the tables of a decoded file, and returns its settings."""
    raw = dict(decoded)
    policies = policies_in(raw, file)
    listed = raw.pop("override", [])
    _refuse(file, [*problems(raw, file_type(policies)), *_zone_problems(raw.get("timezone"))])
    tables = {each.table_name: msgspec.convert(raw.get(each.table_name, {}), each.settings) for each in policies}
    overrides, faults = read_overrides(listed, tables)
    _refuse(file, faults or list(plugin_problems(policies[len(BUILT_IN) :], tables, overrides)))
    core = msgspec.convert({key: value for key, value in raw.items() if key not in tables}, Core)
    return Settings(
        **msgspec.structs.asdict(core),
        policies=policies,
        tables=tables,
        overrides=overrides,
        written=frozenset(flatten(raw)),
    )


def file_type(policies: Iterable[Policy[Any, Any]]) -> Any:
    """Builds the msgspec type of a settings file for these policies."""
    kinds: dict[str, Any] = {policy.table_name: policy.settings for policy in policies} | {"override": list}
    tables = [
        (f"table_{n}", kind, msgspec.field(default=None, name=name)) for n, (name, kind) in enumerate(kinds.items())
    ]
    return msgspec.defstruct("File", tables, bases=(Core,), frozen=True)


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
    if len(found) > MAX_PROBLEMS:
        found = [*found[:MAX_PROBLEMS], f"and {len(found) - MAX_PROBLEMS} more"]
    if found:
        raise SidecarError("\n".join(f"{file}: {problem}" for problem in found))
