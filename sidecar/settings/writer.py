"""Changes one value in `sidecar.toml`, and leaves the rest of the file as it was."""

import os
import re
import stat
import tomllib
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from policies.builtin import BUILT_IN
from sidecar.errors import SidecarError
from sidecar.paths import Paths, write_atomically
from sidecar.settings import edits
from sidecar.settings.command_line import key_path, parse_value
from sidecar.settings.loosening import loosens
from sidecar.settings.reader import BOM, decode, parse, policies_in, read_text
from sidecar.settings.schema import Settings


def set_value(paths: Paths, key: str, typed: str, before_loosening: Callable[[str], None]) -> tuple[Any, Settings]:
    """Sets one key, and returns its value and the new settings. Nothing is written unless the whole file is valid.

    If the value loosens a guard, `before_loosening` gets the key, and may raise. Otherwise it counts as a person's.
    """
    file, saved = paths.settings, read_text(paths)
    text = saved.removeprefix(BOM).replace("\r\n", "\n")
    wanted, path = decode(text, file), key_path(key)
    policies = BUILT_IN if path == ("plugins",) else policies_in(wanted, file)
    value = parse_value(key, typed, Settings(policies=policies))
    _put(wanted, path, value)
    edited = _edited(text, path, value)
    if not _means(edited, wanted):
        raise SidecarError(f"{file}: its layout does not let {key} be set safely; edit the file by hand")
    try:
        settings = parse(edited, file)
    except SidecarError as error:
        raise SidecarError(f"nothing was changed, since the file would be invalid:\n{error}") from None
    _check_loosening(paths, text, ".".join(path[:2]), edits.values_of(wanted), before_loosening)
    if "\r\n" in saved:
        edited = edited.replace("\n", "\r\n")
    _save(paths, ((BOM if saved.startswith(BOM) else "") + edited).encode())
    return value, settings


def _check_loosening(paths: Paths, text: str, key: str, new: dict[str, Any], check: Callable[[str], None]) -> None:
    """Compares the new values with those in force, and tells the daemon's record that they are a person's."""
    with edits.changing(paths) as record, suppress(SidecarError):  # this may be the very change that mends the file
        parse(text, paths.settings)
        record.note(edits.values_of(decode(text, paths.settings)), *edits.edited_between(paths.settings))
    old = record.in_force(record.seen)
    named = [each for each in sorted(old.keys() | new.keys()) if f"{each}.".startswith(f"{key}.")]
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
    table[path[-1]] = value


def _edited(text: str, path: tuple[str, ...], value: Any) -> str:
    try:
        document = tomlkit.parse(text if re.search(r"(^|\n)\Z", text) else f"{text}\n")
        _put(document, path, value)
        return tomlkit.dumps(document)
    except (TOMLKitError, ValueError):
        return text


def _means(text: str, tables: dict[str, Any]) -> bool:
    """Tells whether a TOML text parses to these tables. tomlkit can move a dotted key under another table."""
    try:
        return tomllib.loads(text) == tables
    except ValueError:
        return False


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
