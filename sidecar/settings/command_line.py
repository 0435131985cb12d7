"""Parses a setting's key and value as they are typed in `config set` or `exec --set`."""

import re
import tomllib
from contextlib import suppress
from typing import Any, get_args, get_origin

import msgspec

from sidecar.errors import SidecarError
from sidecar.settings.checks import problems, show
from sidecar.settings.reader import file_type, in_milliseconds
from sidecar.settings.schema import Settings

MAX_CHARS = 8192


def key_path(key: str) -> tuple[str, ...]:
    """Splits a dotted key into its names. As in TOML, a name that holds a dot is quoted."""
    names: list[str] = []
    with suppress(ValueError):
        level: Any = tomllib.loads(f"{key} = 0") if len(key) <= 256 and "=" not in key and "\n" not in key else None
        while isinstance(level, dict) and level:
            [(name, level)] = level.items()
            names.append(name)
    if not names:
        raise SidecarError(f"{show(key.partition('=')[0])} is not a key; write it as budget.max_files, then its value")
    return ("bridge", "on_failure") if names == ["on_failure"] else tuple(names)


def parse_value(key: str, text: str, settings: Settings | None = None) -> Any:
    """Parses `text` as the value of `key`: TOML, where text needs no quotes. Raises SidecarError if it is invalid.

    `settings` brings the keys of other packages' policies.
    """
    if len(text) > MAX_CHARS:
        raise SidecarError(f"a value may have {MAX_CHARS} characters at most")
    path = key_path(key)
    kind = kind_of(path, settings or Settings(), text)
    readings: list[Any] = [text, [text]] if text and not text.startswith("[") else [text]
    with suppress(ValueError, RecursionError):
        if (parsed := tomllib.loads(f"value = {text}")).keys() == {"value"}:
            readings.insert(0, parsed["value"])
    readings = [in_milliseconds(path[-1], reading) for reading in readings]
    for reading in readings:
        if not any(problems(reading, kind)):
            return reading
    raise SidecarError("\n".join(problems(readings[0], kind, key)) + _hint(key, text))


def kind_of(path: tuple[str, ...], settings: Settings, text: str) -> Any:
    """Returns the type of a key's value. Raises SidecarError if there is no such key, and shows `text` as its value."""
    kind = file_type(settings.policies)
    if path[0] == "override":
        raise SidecarError("an [[override]] is written in the file itself; `sidecar config --path` names it")
    for depth, name in enumerate(path):
        kind = _kind_under(kind, name, ".".join(path[:depth]), text)
    return kind


def _kind_under(kind: Any, name: str, table: str, text: str) -> Any:
    if get_origin(kind) is dict:
        return get_args(kind)[1]
    if not (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
        raise SidecarError(f"{table} is not a table, so it has no key {show(name)}")
    for field in msgspec.structs.fields(kind):
        if field.encode_name == name:
            return field.type
    raise SidecarError(next(problems({name: text}, kind, table)))


def _hint(key: str, text: str) -> str:
    if "_usd" in key and re.fullmatch(r"[0.]*", text):
        return ". If you typed a $, the shell took it for a variable: leave it out"
    if "_usd" in key and (sum_ := re.fullmatch(r"(?:US)?\$ ?([\d.]+)|([\d.]+) ?(?:\$|USD)", text, re.IGNORECASE)):
        return f". Write {sum_[1] or sum_[2]}, with no currency: caps are in US dollars"
    return ""
