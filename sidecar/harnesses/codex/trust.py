"""Codex's record of the hooks that the person trusts: tables in `config.toml`. Every other byte of it stays."""

import json
import re
import tomllib
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from sidecar.errors import SidecarError


def key_of(source: object, event: str, position: int) -> str:
    """`source` is the file that lists the hook."""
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
    """Empty if there is no table at that path."""
    for name in path:
        config = found if isinstance(found := config.get(name), dict) else {}
    return config


def with_trust(text: str, hashes: dict[str, str]) -> str:
    """`hashes` is by key."""
    text, newline = without_trust(text, hashes), "\r\n" if "\r\n" in text else "\n"
    for key, digest in hashes.items():
        text += f'\n[hooks.state.{quoted(key)}]\ntrusted_hash = "{digest}"\n'.replace("\n", newline)
    try:
        parse(text)
    except SidecarError:
        raise SidecarError("its `hooks` table cannot be added to; trust the hooks in Codex's terminal") from None
    return text


def without_trust(text: str, keys: Iterable[str]) -> str:
    parse(text)
    for key in keys:
        head = re.escape(f"[hooks.state.{quoted(key)}]")
        ours = re.compile(rf"(?:\r?\n|\A){head}\r?\n(?:(?:trusted_hash|enabled) = [^\r\n]*(?:\r?\n|\Z))+")
        if found := ours.search(text):
            before, after = text[: found.start()], text[found.end() :]
            glued = before and after and not before.endswith("\n") and not after.startswith(("\r", "\n"))
            text = f"{before}\n{after}" if glued else before + after
    return text


def quoted(text: str) -> str:
    """A TOML string."""
    return json.dumps(text, ensure_ascii=False)


def _snake(event: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
