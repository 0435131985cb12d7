"""Edits Codex's record of the hooks that the person trusts: tables in `config.toml`. The rest of the file stays."""

import json
import tomllib
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import tomlkit

from sidecar.errors import SidecarError


def key_of(source: object, event: str, position: int) -> str:
    """Returns the key of a hook's trust. `source` is the file that lists the hook."""
    return f"{source}:{_snake(event)}:{position}:0"


def hash_of(event: str, group: dict[str, Any]) -> str:
    (handler,) = group["hooks"]
    hashed = {"event_name": _snake(event), "hooks": [handler | {"async": False}]}
    spelled = json.dumps(hashed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{sha256(spelled.encode()).hexdigest()}"


def parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SidecarError(f"it is not TOML ({error})") from None


def table(config: dict[str, Any], *path: str) -> dict[str, Any]:
    """Returns the table at that path, or an empty one."""
    for name in path:
        config = found if isinstance(found := config.get(name), dict) else {}
    return config


def with_trust(text: str, hashes: dict[str, str]) -> str:
    """Appends a table for each key in `hashes`, in place of any that it had.

    A file that ended without a newline still does, so that `without_trust` restores it.
    """
    text, newline = without_trust(text, hashes), "\r\n" if "\r\n" in text else "\n"
    if unended := _is_unended(text):
        text += newline
    for key, digest in hashes.items():
        text += tomlkit.dumps({"hooks": {"state": {key: {"trusted_hash": digest}}}}).replace("\n", newline)
    try:
        parse(text)
    except SidecarError:
        raise SidecarError("its `hooks` table cannot be added to; trust the hooks in Codex's terminal") from None
    return text.removesuffix(newline) if unended else text


def without_trust(text: str, keys: Iterable[str]) -> str:
    """Removes the tables of those keys. One that a comment follows is only emptied, or the comment would go too."""
    unended = _is_unended(text)
    for key in table(parse(text), "hooks", "state").keys() & keys:
        toml = text.removeprefix("\ufeff")
        state = table(document := tomlkit.parse(toml), "hooks", "state")
        state[key].clear()
        if "#" not in tomlkit.dumps(state[key]):
            del state[key]
        text = text.removesuffix(toml) + tomlkit.dumps(document)
    return text.rstrip("\r\n") if unended else text


def _is_unended(text: str) -> bool:
    return bool(text.removeprefix("\ufeff")) and not text.endswith("\n")


def _snake(event: str) -> str:
    return "".join(f"_{char.lower()}" if char.isupper() else char for char in event).lstrip("_")
