"""Sets or removes values in `sidecar.toml`, and leaves the rest of the file as it was."""

import os
import re
import stat
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from policies.builtin import BUILT_IN
from sidecar.errors import SidecarError
from sidecar.paths import Paths, write_atomically
from sidecar.settings import edits
from sidecar.settings.command_line import key_path, kind_of, parse_value
from sidecar.settings.loosening import loosens
from sidecar.settings.reader import BOM, decode, in_milliseconds, parse, policies_in, read_text
from sidecar.settings.schema import Settings

Changes = Mapping[tuple[str, ...], Any]


def set_value(paths: Paths, key: str, typed: str, before_loosening: Callable[[str], None]) -> tuple[Any, Settings]:
    """Sets one key, and returns its value and the new settings. Nothing is written unless the whole file is valid.

    If the value loosens a guard, `before_loosening` gets the key, and may raise. Otherwise it counts as a person's.
    """
    saved, path = read_text(paths), key_path(key)
    tables = decode(saved.removeprefix(BOM), paths.settings)
    policies = BUILT_IN if path == ("plugins",) else policies_in(tables, paths.settings)
    value = parse_value(key, typed, Settings(policies=policies))
    if (duration := typed.strip("\"' ")) != value == in_milliseconds(path[-1], duration):
        value = duration  # the file keeps its unit
    return value, _change(paths, saved, {path: value}, before_loosening)


def set_values(paths: Paths, values: Mapping[str, Any], before_loosening: Callable[[str], None]) -> Settings:
    """Sets several dotted keys in one write, as `set_value` does."""
    return _change(paths, read_text(paths), {key_path(key): value for key, value in values.items()}, before_loosening)


def unset_value(paths: Paths, key: str, before_loosening: Callable[[str], None]) -> Settings | None:
    """Takes a key or a table out of the file, and returns the new settings, or None if the file does not have it.

    A key that is misspelt in the file can be taken out too.
    """
    saved, path = read_text(paths), key_path(key)
    found = tables = decode(saved.removeprefix(BOM), paths.settings)
    for name in path:
        if not isinstance(found, dict) or name not in found or path[0] == "override":
            kind_of(path, Settings(policies=policies_in(tables, paths.settings)), "...")
            return None
        found = found[name]
    return _change(paths, saved, {path: None}, before_loosening)


def _change(paths: Paths, saved: str, values: Changes, before_loosening: Callable[[str], None]) -> Settings:
    """Writes the values into the file, whose text is `saved`. None takes a key out."""
    file, text = paths.settings, saved.removeprefix(BOM).replace("\r\n", "\n")
    wanted = decode(text, file)
    for path, value in values.items():
        _put(wanted, path, in_milliseconds(path[-1], value))
    edited = _edited(text, values)
    if not _means(edited, wanted):
        keys = ", ".join(".".join(path) for path in values)
        raise SidecarError(f"{file}: its layout does not let {keys} be set safely; edit the file by hand")
    try:
        settings = parse(edited, file)
    except SidecarError as error:
        raise SidecarError(f"nothing was changed, since the file would be invalid:\n{error}") from None
    _check_loosening(paths, text, {".".join(path[:2]) for path in values}, edits.values_of(wanted), before_loosening)
    if "\r\n" in saved:
        edited = edited.replace("\n", "\r\n")
    _save(paths, ((BOM if saved.startswith(BOM) else "") + edited).encode())
    return settings


def _check_loosening(
    paths: Paths, text: str, keys: set[str], new: dict[str, Any], check: Callable[[str], None]
) -> None:
    """Compares the new values with those in force, and tells the daemon's record that they are a person's."""
    with edits.changing(paths) as record, suppress(SidecarError):  # this may be the very change that mends the file
        parse(text, paths.settings)
        record.note(edits.values_of(decode(text, paths.settings)), *edits.edited_between(paths.settings))
    old = record.in_force(record.seen)
    named = [each for each in sorted(old.keys() | new.keys()) if {each, each.partition(".")[0]} & keys]
    if loosened := [each for each in named if loosens(each, old.get(each), new.get(each))]:
        check(loosened[0])
        with edits.changing(paths) as record:
            for each in loosened:
                record.allow(each, new.get(each))


def _put(table: MutableMapping[str, Any], path: tuple[str, ...], value: Any) -> None:
    for name in path[:-1]:
        if not isinstance(table.get(name), MutableMapping):
            table[name] = {}
        table = table[name]
    if value is None:
        del table[path[-1]]
    else:
        table[path[-1]] = value


def _edited(text: str, values: Changes) -> str:
    try:
        document = tomlkit.parse(text if re.search(r"(^|\n)\Z", text) else f"{text}\n")
        for path, value in values.items():
            _put(document, path, value)
        return tomlkit.dumps(document)
    except (TOMLKitError, ValueError):
        return text


def _means(text: str, tables: dict[str, Any]) -> bool:
    """Tells whether a TOML text parses to these tables. tomlkit can move a dotted key under another table."""
    try:
        return _without_empty(decode(text, "")) == _without_empty(tables)
    except SidecarError:
        return False


def _without_empty(table: dict[str, Any]) -> dict[str, Any]:
    """Drops the empty tables. One that dotted keys have made goes with its last key."""
    inner = {name: _without_empty(value) if isinstance(value, dict) else value for name, value in table.items()}
    return {name: value for name, value in inner.items() if value != {}}


def _save(paths: Paths, content: bytes) -> None:
    """Writes the file with its old mode and owner, so that a daemon which runs as another user can still read it."""
    file = paths.settings
    before = file.stat() if file.exists() else None
    if before and not (stat.S_ISREG(before.st_mode) and os.access(file, os.W_OK)):
        raise SidecarError(f"{file}: it is read-only, or not a plain file")
    try:
        write_atomically(file, content, mode=stat.S_IMODE(before.st_mode) if before else 0o600)
    except OSError as error:
        raise SidecarError(f"{file}: cannot write the settings: {error.strerror}") from None
    if before:
        with suppress(PermissionError):
            os.chown(file, before.st_uid, before.st_gid)
